"""Anchors (Ribeiro, Singh and Guestrin, "Anchors: High-Precision Model-Agnostic Explanations")."""

import math

import numpy as np
from pydantic import Field
from scipy import special

from explaincheck.errors import ExplainerError
from explaincheck.explainers.base import (
    TOLERANCE,
    UNDERDETERMINED,
    Explainer,
    ExplainerOptions,
    Explanation,
    Specification,
)
from explaincheck.game import Game, Masks

BATCH, FINALISTS, LEAST_BUDGET = 100, 4, 100
UNCONFIRMED = "the budget ended before the anchor's precision was confirmed"


class Anchors(Explainer):
    specification = Specification(
        summary="Anchors: tokens that keep the predicted class when others are removed at random.",
        view="pointwise",
        gives_subsets=True,
        removal="as the test does, each other token with a chance of one half",
        limits="It claims only that the class holds (for a rating, the prediction), and only "
        "with half of the text around it, so it need not suffice alone. The search is greedy, "
        "and races its candidates on a fixed budget.",
        libraries=("scipy",),
    )

    class Options(ExplainerOptions):
        precision: float = Field(default=0.95, gt=0, lt=1)
        # The published defaults: a lower bound may fall short by `slack`, and be wrong by `risk`.
        slack: float = Field(default=0.05, ge=0, lt=1)
        risk: float = Field(default=0.1, gt=0, lt=1)
        tolerance: float = Field(default=TOLERANCE, ge=0)

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        if budget < LEAST_BUDGET and game.n_features:
            return Explanation(subset=[], notes=(UNDERDETERMINED,))
        if game.n_outputs > 1 and game.classes_of([[1] * game.n_features])[0] != game.target:
            raise ExplainerError("An anchor holds the predicted class, and another was asked for.")
        anchor, batch = np.zeros(game.n_features, bool), min(BATCH, budget // 8)
        seen, held = np.zeros((0, game.n_features), bool), np.zeros(0, bool)

        def sample(fixed: Masks) -> None:
            nonlocal seen, held, budget
            masks = fixed | (rng.random(fixed.shape) < 0.5)
            seen, held = np.vstack([seen, masks]), np.append(held, self._holds(game, masks))
            budget -= len(masks)

        while not anchor.all():
            # Only fresh samples confirm an anchor: those that chose it would flatter it.
            start = len(held)
            while self._may_be_precise(held[start:]):
                if budget < batch:
                    return Explanation(subset=np.flatnonzero(anchor).tolist(), notes=(UNCONFIRMED,))
                sample(np.tile(anchor, (batch, 1)))
                if self._is_precise(held[start:]):
                    return Explanation(subset=np.flatnonzero(anchor).tolist())
            usable = seen[:, anchor].all(1)
            best = _ranked(seen[usable], held[usable], anchor)[:FINALISTS]
            each = min(batch, budget) // len(best)
            tried = anchor | (np.arange(len(anchor)) == np.repeat(best, each)[:, None])
            sample(tried)
            usable = seen[:, anchor].all(1)
            anchor[next(t for t in _ranked(seen[usable], held[usable], anchor) if t in best)] = True
        return Explanation(subset=range(game.n_features))

    def _holds(self, game: Game, masks: Masks) -> Masks:
        if game.n_outputs > 1:
            return game.classes_of(masks) == game.target  # type: ignore[no-any-return]
        return np.asarray(np.abs(game(masks) - game.prediction) <= self.options.tolerance)

    def _may_be_precise(self, held: Masks) -> bool:
        return not len(held) or bool(held.mean() >= self.options.precision)

    def _is_precise(self, held: Masks) -> bool:
        """By the Chernoff bound on which the published search stops."""
        share, floor = held.mean(), max(self.options.precision - self.options.slack, 1e-9)
        divergence = special.rel_entr([share, 1 - share], [floor, 1 - floor]).sum()
        sure = len(held) * divergence >= math.log(1 / self.options.risk)
        return bool(share >= self.options.precision and sure)


def _ranked(masks: Masks, held: Masks, anchor: Masks) -> list[int]:
    """Tokens outside the anchor, by how surely the prediction holds more often with them."""
    kept = masks.sum(0)
    lift = ((held - held.mean()) @ masks) / np.sqrt(kept * (len(masks) - kept) + 1)
    return [int(token) for token in np.argsort(-lift, kind="stable") if not anchor[token]]
