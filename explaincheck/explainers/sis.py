"""Sufficient input subsets (Carter, Mueller, Jain and Gifford, "What Made You Do This?")."""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from explaincheck.explainers.base import (
    TOLERANCE,
    UNDERDETERMINED,
    Explainer,
    ExplainerOptions,
    Explanation,
    Specification,
)
from explaincheck.game import Game, Masks

# The share of the remaining budget that one subset may take, if it cannot be found token by token.
FIRST_SHARE = 0.6


class Sis(Explainer):
    specification = Specification(
        summary="SIS: disjoint sufficient subsets, each found by removing the least needed tokens.",
        view="pointwise",
        gives_subsets=True,
        limits="Greedy, so a subset need not be minimal, and subsets that overlap are missed. "
        "Below n²/2 calls it removes several tokens at each step.",
    )

    class Options(ExplainerOptions):
        tolerance: float = Field(default=TOLERANCE, ge=0)

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        tolerance, limit = self.options.tolerance, game.model_calls + budget
        rest, subsets = np.ones(game.n_features, bool), list[list[int]]()
        if budget < 2 * game.n_features:
            return Explanation(subset=range(game.n_features), notes=(UNDERDETERMINED,))
        while True:
            order = _most_needed_first(game, rest, limit - game.model_calls - rest.sum())
            # Row k keeps the k most needed tokens.
            prefixes = np.zeros((len(order) + 1, len(rest)), bool)
            prefixes[:, order] = np.tri(len(order) + 1, len(order), -1, dtype=bool)
            suffices = np.abs(game(prefixes[:-1]) - game.prediction) <= tolerance
            found = order[: np.append(suffices, True).argmax()]
            subsets.append(sorted(found.tolist()))
            rest[found] = False
            if not len(found) or abs(game([rest])[0] - game.prediction) > tolerance:
                return Explanation(subsets=subsets)
            if limit - game.model_calls < 2 * rest.sum():
                return Explanation(subsets=subsets, notes=("the budget ended before the search",))


def _most_needed_first(game: Game, tokens: Masks, calls: int) -> NDArray[np.intp]:
    """Backward selection, with steps as small as the calls allow."""
    count, kept = int(tokens.sum()), tokens.copy()
    # Removing a share s at each step costs at most count / s calls.
    share = 0.0 if count * (count + 1) / 2 <= calls else count / (FIRST_SHARE * calls)
    removed: list[int] = []
    while len(left := np.flatnonzero(kept)) > 1:
        masks = kept & (np.arange(len(kept)) != left[:, None])
        harm = np.abs(game(masks) - game.prediction)
        step = left[np.argsort(harm, kind="stable")[: max(1, math.ceil(share * len(left)))]]
        kept[step] = False
        removed += step.tolist()
    return np.array([*left, *removed[::-1]], np.intp)
