"""Leave-one-out, also called erasure or occlusion."""

import numpy as np

from explaincheck.explainers.base import Explainer, Specification
from explaincheck.game import Floats, Game


class LeaveOneOut(Explainer):
    specification = Specification(
        summary="How far the prediction falls without each token, at one call for each.",
        view="pointwise",
        limits="Blind to words that stand in for each other. A sanity test defines its relevant "
        "and its flagged tokens in nearly this way, which favours it.",
        uses_budget=False,
    )

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Floats:
        return leave_one_out(game)


def leave_one_out(game: Game) -> Floats:
    return game.prediction - game(~np.eye(game.n_features, dtype=bool))
