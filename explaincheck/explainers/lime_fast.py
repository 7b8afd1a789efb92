"""The estimator of the `lime` library's text explainer, vectorised."""

from math import comb

import numpy as np
from numpy.typing import NDArray

from explaincheck.explainers.base import UNDERDETERMINED, Explainer, Explanation, Specification
from explaincheck.explainers.lime import KERNEL_WIDTH, Lime
from explaincheck.explainers.sampling import all_masks, random_masks, weighted_moments
from explaincheck.game import Floats, Game, Masks

RIDGE, SELECTING_RIDGE = 1.0, 0.01


class LimeFast(Explainer):
    specification = Specification(
        summary="LIME's estimator, vectorised: the library's scores from the same samples.",
        view="neighbourhood",
        limits="As for lime. It draws its own samples, and takes every subset once if the budget "
        "covers them all.",
    )

    Options = Lime.Options

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        n = game.n_features
        if not n:
            return Explanation(np.zeros(0))
        if 2**n <= budget and not game.is_random:
            masks = np.vstack([all_masks(size, n) for size in range(n + 1)])
            # How often the library's sampler would draw each, on average.
            by_size = [(budget - 1) / n / comb(n, size) for size in range(n)]
            counts = np.array([*by_size, 1.0])[masks.sum(1)]
        else:
            masks = random_masks(np.append(n, rng.integers(0, n, budget - 1)), n, rng)
            counts = np.ones(budget)
        scores = lime_scores(masks, game(masks), counts, **self.options.model_dump())
        return Explanation(scores, notes=(UNDERDETERMINED,) if budget <= n else ())


def lime_scores(
    masks: Masks,
    values: Floats,
    counts: Floats,
    kernel_width: float = KERNEL_WIDTH,
    features: int | None = None,
) -> Floats:
    """Ridge regression with an intercept, weighted by each row's nearness to the whole text."""
    n = masks.shape[1]
    cosine_distance = 1 - np.sqrt(masks.sum(1) / n)
    weights = counts * np.exp(-0.5 * (100 * cosine_distance / kernel_width) ** 2)
    # The intercept takes up any shift, and this one gives a constant model exact zeros.
    moments = weighted_moments(masks, values - values[0], weights)
    centred = moments - np.outer(moments[n], moments[n]) / moments[n, n]

    def ridge(used: NDArray[np.intp], penalty: float) -> Floats:
        matrix = centred[np.ix_(used, used)] + penalty * np.eye(len(used))
        return np.asarray(np.linalg.solve(matrix, centred[used, -1]))

    used, scores = np.arange(n), np.zeros(n)
    if features and features < n:  # as the library chooses by the highest weights
        used = np.argsort(-np.abs(ridge(used, SELECTING_RIDGE)), kind="stable")[:features]
    scores[used] = ridge(used, RIDGE)
    return scores
