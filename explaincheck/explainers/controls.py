"""The two controls of every run: one that cannot fail, and one that knows nothing."""

from collections.abc import Sequence

import numpy as np

from explaincheck.errors import ExplainerError
from explaincheck.explainers.base import Explainer, Specification
from explaincheck.game import Floats, Game

CONTROLS = ("oracle", "random")


class Oracle(Explainer):
    specification = Specification(
        summary="A control that is told the answer. Any error of its would be the test's own.",
        view="pointwise",
        removal="none",
        limits="Works only inside a sanity test.",
        uses_budget=False,
    )

    def __init__(
        self,
        relevant: Sequence[int] = (),
        shapley: Sequence[float] | None = None,
        selected: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self._relevant, self._shapley, self._selected = list(relevant), shapley, list(selected)

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Floats:
        if not self._relevant:
            raise ExplainerError("The oracle works only inside a sanity test.")
        scores = np.zeros(game.n_features) if self._shapley is None else np.array(self._shapley)
        # A relevant token's Shapley value could cancel to zero, and so tie with unselected ones.
        least = 1.0 if self._shapley is None else np.finfo(float).tiny
        scores[self._relevant] = np.where(scores[self._relevant], scores[self._relevant], least)
        # Under a lower threshold, any selected token may be relevant.
        scores[[p for p in self._selected if not scores[p]]] = np.finfo(float).tiny
        return scores


class Random(Explainer):
    specification = Specification(
        summary="A control that ranks tokens in a random order.",
        view="none",
        removal="none",
        limits="Its errors scatter around those of equal scores, which have a closed form.",
        uses_budget=False,
    )

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Floats:
        return rng.random(game.n_features)
