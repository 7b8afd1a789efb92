"""The `shap` library's Partition explainer, which is what `shap.Explainer` picks for text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from explaincheck.explainers.base import UNDERDETERMINED, Explainer, Explanation, Specification
from explaincheck.game import Floats, Game


class Partition(Explainer):
    specification = Specification(
        summary="The shap library's PartitionExplainer, on the tree that its text masker builds.",
        view="neighbourhood",
        limits="It gives Owen values, not Shapley values: neighbouring words come and go together. "
        "A group that the budget does not reach shares its score evenly.",
        libraries=("shap",),
    )
    imports = ("shap",)

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        import shap

        n = game.n_features
        if n < 2:  # the library has no tree for these
            return Explanation(game.prediction - game(np.zeros((n, n), bool)))
        # Masking a row of ones with zeros hands the library's own masks to the game.
        masker = shap.maskers.Partition(np.zeros((1, n)), clustering=text_tree(game.tokens))
        explainer = shap.PartitionExplainer(lambda masks: game(masks != 0), masker)
        found = explainer(np.ones((1, n)), max_evals=max(budget, 2), silent=True)
        return Explanation(found.values[0], notes=(UNDERDETERMINED,) if budget < 2 * n else ())


def text_tree(tokens: Sequence[str]) -> Floats:
    """The text masker's clustering, with a tokenizer that keeps these very tokens."""
    import shap

    text = " ".join(tokens)
    ends = np.cumsum([len(token) + 1 for token in tokens]) - 1
    spans = [(end - len(token), end) for token, end in zip(tokens, ends.tolist(), strict=True)]

    def tokenizer(given: str, return_offsets_mapping: bool = True) -> dict[str, Any]:
        found = spans if given == text else [(0, len(given))] * bool(given)
        return {"input_ids": list(range(len(found))), "offset_mapping": found}

    return np.asarray(shap.maskers.Text(tokenizer).clustering(text))
