"""The estimator of the `shap` library's KernelExplainer, vectorised."""

from math import comb

import numpy as np

from explaincheck.explainers.base import UNDERDETERMINED, Explainer, Explanation, Specification
from explaincheck.explainers.sampling import all_masks, random_masks, weighted_moments
from explaincheck.game import Floats, Game, Masks, row_keys

# Like the library, stop looking for new subsets after this many draws per row of the budget.
MAX_DRAWS_PER_ROW = 4


class ShapFast(Explainer):
    specification = Specification(
        summary="KernelSHAP, vectorised: the shap library's scores from the same samples.",
        view="neighbourhood",
        aims_at_shapley=True,
        limits="As for shap. It draws its own samples.",
    )

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        n = game.n_features
        if not n:
            return Explanation(np.zeros(0))
        masks, weights = kernel_design(n, budget, rng)
        values = game(np.vstack([np.zeros(n, bool), np.ones(n, bool), masks]))
        scores = kernel_scores(masks, values[2:] - values[0], weights, values[1] - values[0])
        underdetermined = budget < min(2 * n, 2**n - 2)
        return Explanation(scores, notes=(UNDERDETERMINED,) if underdetermined else ())


def kernel_design(n: int, budget: int, rng: np.random.Generator) -> tuple[Masks, Floats]:
    """Sizes that their share of the budget covers are listed whole; the rest are drawn in pairs."""
    sizes = np.arange(1, n)
    mass = np.zeros(n + 1)
    mass[sizes] = 1 / (sizes * (n - sizes))
    mass /= mass.sum() or 1
    masks, weights, size = [np.zeros((0, n), bool)], [np.zeros(0)], 1
    while size <= n // 2:
        both, count = sorted({size, n - size}), comb(n, size)
        if budget * mass[size] / mass[size : n - size + 1].sum() < count * (1 - 1e-8):
            break
        masks += [all_masks(size, n), ~all_masks(size, n)][: len(both)]
        weights += [np.full(count, mass[size] / count)] * len(both)
        budget, size = budget - count * len(both), size + 1
    if size <= n // 2 and budget > 0:
        drawn, counts = _draw(n, size, mass[size : n // 2 + 1], budget, rng)
        masks.append(drawn)
        weights.append(counts * mass[size : n - size + 1].sum() / counts.sum())
    return np.vstack(masks), np.concatenate(weights)


def _draw(
    n: int, least: int, mass: Floats, budget: int, rng: np.random.Generator
) -> tuple[Masks, Floats]:
    """`budget` distinct rows, and how often each was drawn on the way. Half sizes go unpaired."""
    masks, more = np.zeros((0, n), bool), budget // 2 + budget // 16 + 8
    while True:
        sizes = least + rng.choice(len(mass), more, p=mass / mass.sum())
        masks = np.vstack([masks, random_masks(sizes, n, rng)])
        _, first, inverse = np.unique(row_keys(masks), return_index=True, return_inverse=True)
        paired = 2 * masks.sum(1) != n
        rows = np.zeros(len(masks), np.int64)
        rows[first] = 1 + paired[first]
        more = min(len(masks), MAX_DRAWS_PER_ROW * budget - len(masks))
        if rows.sum() >= budget or more <= 0:
            break
    used = int(np.searchsorted(rows.cumsum(), budget)) + 1
    counts = np.bincount(inverse[:used], minlength=len(first)).astype(np.float64)
    kept = np.sort(first[first < used])
    complemented = kept[paired[kept]]
    drawn = np.vstack([masks[kept], ~masks[complemented]])
    return drawn[:budget], counts[inverse[np.append(kept, complemented)]][:budget]


def kernel_scores(masks: Masks, gains: Floats, weights: Floats, total: float) -> Floats:
    """Weighted least squares for scores that sum to `total`. Gains are over the empty text."""
    n = masks.shape[1]
    moments = weighted_moments(masks, gains, weights)
    # Scores are an even share each, plus a part that sums to zero: no feature is singled out,
    # and where the samples leave a direction open, the part along it is zero.
    centring, even = np.eye(n) - 1 / n, np.full(n, total / n)
    matrix = centring @ moments[:n, :n] @ centring + 1 / n
    wanted = centring @ (moments[:n, -1] - moments[:n, :n] @ even)
    sizes, directions = np.linalg.eigh(matrix)
    known = sizes > 1e-12 * sizes[-1]
    return np.asarray(even + directions[:, known] @ (wanted @ directions[:, known] / sizes[known]))
