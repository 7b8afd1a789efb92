"""Which texts enter a sanity test: chapter 4 of Camburu, "Explaining Deep Neural Networks"."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explaincheck.explainers.subset_table import shapley_values, subset_table
from explaincheck.game import Masks, Removal
from explaincheck.models.testbed import BoundText, Testbed
from explaincheck.verification.sanity_test import Instance

Outcome = Literal["insufficient", "without_relevant", "without_unselected", "kept"]


class Examined(NamedTuple):
    outcome: Outcome
    selected: list[int]
    relevant: list[int]
    prediction: float
    target: int


def examine(text: BoundText, length: int, threshold: float) -> Examined:
    """Apply equation 4.2, then equation 4.1."""
    selection = text.select(np.ones((1, length), bool))
    selected = np.flatnonzero(selection[0])
    outputs = text.predict_from(np.vstack([selection, _without_each(selection, selected)]))
    target = int(outputs[0].argmax())
    relevant = selected[np.abs(outputs[1:, target] - outputs[0, target]) >= threshold]
    outcome: Outcome = "kept"
    if (text.select(selection) != selection).any():
        outcome = "insufficient"
    elif not len(relevant):
        outcome = "without_relevant"
    elif len(selected) == length:
        outcome = "without_unselected"  # no explainer could go wrong here
    prediction = float(outputs[0, target])
    return Examined(outcome, selected.tolist(), relevant.tolist(), prediction, target)


def cancelling(text: BoundText, length: int, found: Examined, threshold: float) -> list[int]:
    """Section 4.6: the unselected tokens whose removal alone moves the prediction."""
    unselected = np.setdiff1d(np.arange(length), found.selected)
    masks = _without_each(np.ones((1, length), bool), unselected)
    moved = text.predict_from(text.select(masks))[:, found.target] - found.prediction
    return list(unselected[np.abs(moved) >= threshold].tolist())


def make_instance(
    testbed: Testbed,
    name: str,
    tokens: Sequence[str],
    removal: Removal,
    threshold: float,
    exact_limit: int,
) -> Instance:
    """All that a test records about a text that `examine` keeps."""
    text = testbed.bind(tokens, removal)
    found = examine(text, len(tokens), threshold)
    shapley = None
    if testbed.card.kind == "sealed" and len(found.selected) <= exact_limit:
        # The other tokens are null players, and leaving those out changes no Shapley value.
        players = testbed.bind([tokens[position] for position in found.selected], removal)
        table = subset_table(
            lambda masks: players.predict_from(masks)[:, found.target], len(found.selected)
        )
        values = np.zeros(len(tokens))
        values[found.selected] = shapley_values(table)
        shapley = values.tolist()
    return Instance(
        id=name,
        tokens=list(tokens),
        selected=found.selected,
        relevant=found.relevant,
        prediction=found.prediction,
        flagged=cancelling(text, len(tokens), found, threshold),
        shapley=shapley,
    )


def _without_each(mask: Masks, positions: NDArray[np.intp]) -> Masks:
    masks = np.repeat(mask, len(positions), axis=0)
    masks[np.arange(len(positions)), positions] = False
    return masks
