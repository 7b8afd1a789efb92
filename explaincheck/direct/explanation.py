"""`explain`: one prediction, by one explainer or several."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from explaincheck.direct.choosing import (
    Chosen,
    GivenExplainer,
    GivenModel,
    choose_explainers,
    choose_model,
)
from explaincheck.errors import InputError
from explaincheck.explainers.base import Training
from explaincheck.explainers.contract import run_explainer
from explaincheck.explainers.exact import ExactShapley, MinimalSubsets
from explaincheck.explainers.grouping import grouped
from explaincheck.explainers.subset_table import table_of
from explaincheck.game import Game, Model, Removal, usual_removal
from explaincheck.models.testbed import Testbed
from explaincheck.reports.explanation import Explained, Selection, TextExplanation, Unit
from explaincheck.seeds import derive_seed
from explaincheck.settings.schema import Tests
from explaincheck.text.dataset import read_pool
from explaincheck.text.passage import Passage
from explaincheck.text.units import TOKEN, Units, units_of
from explaincheck.verification.findings import Findings, findings_of
from explaincheck.verification.pruning import examine

SAMPLES = 2000


def explain(
    text: str | tuple[str, str],
    model: GivenModel,
    explainers: GivenExplainer | Sequence[GivenExplainer] = "leverage-shap",
    *,
    samples: int = SAMPLES,
    seed: int = 0,
    removal: Removal | None = None,
    units: str = TOKEN,
    tolerance: float | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    data: str | Path | Sequence[str] | None = None,
    workspace: str | Path | None = None,
) -> TextExplanation:
    """Explain the model's prediction on a text, or on a tuple of two.

    `options` go by explainer. `data` holds other texts, for explainers that learn from some.
    """
    passage = _passage(text)
    if not passage:
        raise InputError("The text has no token, so there is nothing to explain.")
    chosen = choose_explainers(
        explainers, samples, options=options, tolerance=tolerance, workspace=workspace
    )
    loaded, groups = choose_model(model, workspace), units_of(passage, units)
    refused = {}
    for one in chosen:
        if reason := one.refusal(loaded, len(groups), has_texts=data is not None):
            if one.asked:
                raise InputError(f"The explainer {one.name} cannot run here: {reason}.")
            refused[one.name] = reason
    chosen = [one for one in chosen if one.name not in refused]
    whole = Game(loaded, passage, removal or usual_removal(loaded))
    if data is not None and (learners := [one for one in chosen if one.explainer.needs_fit]):
        training = Training(loaded, _passages(data, passage), whole.removal)
        for one in learners:
            one.fit(training, seed)
    game = grouped(whole, groups)
    answers = [_explained(one, game, groups, seed) for one in chosen]
    classes = getattr(loaded, "classes", ()) or range(whole.n_outputs)
    unknown = (
        loaded.vocabulary.warning([passage], "the text") if isinstance(loaded, Testbed) else None
    )
    return TextExplanation(
        tokens=list(passage),
        boundary=passage.boundary,
        glued=sorted(passage.glued),
        model=loaded.name,
        removal=whole.removal,
        prediction=whole.prediction,
        target=str(classes[whole.target]) if whole.n_outputs > 1 else None,
        model_calls=game.model_calls,
        units=next((one.units for one in answers if one.units is not None), None),
        subsets=next((one.subsets for one in answers if one.subsets is not None), None),
        explanations=answers,
        findings=_findings(chosen, game, groups),
        selection=_selection(loaded, whole),
        refused=refused,
        notes=[unknown] if unknown else [],
    )


def _passage(text: str | Sequence[str]) -> Passage:
    fields = [text] if isinstance(text, str) else text
    if not (
        isinstance(fields, list | tuple)
        and 1 <= len(fields) <= 2
        and all(isinstance(f, str) for f in fields)
    ):
        raise InputError("A text must be a string, or a tuple of two strings for a pair.")
    return Passage.read(*fields)


def _passages(data: str | Path | Sequence[str], like: Passage) -> list[Passage]:
    if not isinstance(data, str | Path):
        return [passage for passage in map(_passage, data) if passage]
    read = read_pool(data, pairs=like.boundary is not None)
    return [Passage.read(text, *read.seconds[row : row + 1]) for row, text in enumerate(read.texts)]


def _explained(one: Chosen, game: Game, groups: Units, seed: int) -> Explained:
    calls, start = game.model_calls, time.perf_counter()
    found = run_explainer(one.explainer, game, one.samples, derive_seed(seed, one.method))
    seconds, units, subsets = time.perf_counter() - start, None, None
    if found.subset is None:
        errors = [None] * len(groups) if found.errors is None else np.asarray(found.errors).tolist()
        parts = zip(groups, game.tokens, np.asarray(found.scores).tolist(), errors, strict=True)
        units = [Unit(positions=p, text=t, score=s, standard_error=e) for p, t, s, e in parts]
    else:
        subsets = [_positions(groups, subset) for subset in found.subsets or [found.subset]]
    notes = list(found.notes)
    if one.explainer.specification.needs != "predictions" and game.differentiable().hard_selection:
        notes.append("no gradient passes the selection, so unselected words get zero for free")
    return Explained(
        explainer=one.name,
        specification=one.explainer.specification,
        units=units,
        subsets=subsets,
        model_calls=game.model_calls - calls,
        seconds=seconds,
        notes=notes,
    )


def _positions(groups: Units, features: Sequence[int]) -> list[int]:
    return sorted(position for feature in features for position in groups[feature])


def _findings(chosen: Sequence[Chosen], game: Game, groups: Units) -> Findings | None:
    by_type = {type(one.explainer): one.explainer for one in chosen}
    if ExactShapley not in by_type or MinimalSubsets not in by_type:
        return None
    found = findings_of(table_of(game), by_type[MinimalSubsets].options.tolerance)
    return Findings(
        redundant=_positions(groups, found.redundant),
        cancellations=[_positions(groups, group) for group in found.cancellations],
        subsets=found.subsets,
    )


def _selection(model: Model, game: Game) -> Selection | None:
    if not hasattr(model, "bind"):
        return None
    found = examine(model.bind(game.tokens, game.removal), game.n_features, Tests().threshold)
    return Selection(selected=found.selected, relevant=found.relevant, outcome=found.outcome)
