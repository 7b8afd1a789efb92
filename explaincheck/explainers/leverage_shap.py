"""Shapley values with standard errors, from paired subsets and a fitted model of interactions.

Subsets come with their complements (Covert and Lee, "Improving KernelSHAP"), and every size gets
an equal share, without replacement (Musco and Witter, "Provably Accurate Shapley Value Estimation
via Leverage Score Sampling"). A surrogate is fitted to them, whose Shapley values are known. Only
what it misses is left to KernelSHAP's regression, so a poor surrogate adds noise, not lasting bias.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from explaincheck.explainers.base import UNDERDETERMINED, Explainer, Explanation, Specification
from explaincheck.explainers.sampling import all_masks, random_masks
from explaincheck.explainers.subset_table import shapley_values, subset_table
from explaincheck.explainers.surrogate import fit_surrogate
from explaincheck.game import Floats, Game, Masks, distinct_rows

# The surrogate's cost is cubic in the pairs that it learns from, and it needs some for each token.
MOST_FITTED, LEAST_PER_TOKEN = 1000, 3


class LeverageShap(Explainer):
    specification = Specification(
        summary="Shapley values with standard errors, by paired leverage sampling and a surrogate.",
        view="neighbourhood",
        aims_at_shapley=True,
        limits="Exact only when the budget covers every subset. Its standard errors are rough "
        "below about twenty calls for each token.",
        libraries=("scipy",),
    )
    imports = ("scipy.linalg",)

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        n = game.n_features
        if 2**n <= max(budget, 2):
            return Explanation(shapley_values(subset_table(game, n)), errors=np.zeros(n))
        drawn = draw_pairs(n, max(0, budget // 2 - 1), rng)
        masks = np.vstack([np.ones(n, bool), drawn.masks])
        kept, removed = game(np.vstack([masks, ~masks])).reshape(2, -1)
        if game.is_random:  # a pair that was drawn is then no more certain than the others
            drawn = drawn._replace(chances=0 * drawn.chances)
        scores, errors = _estimate(2.0 * masks - 1, kept - removed, drawn)
        if len(drawn.masks) <= n:
            return Explanation(scores, notes=(UNDERDETERMINED,))
        return Explanation(scores, errors=errors)


class Pairs(NamedTuple):
    """One side of each pair, its weight under Shapley's kernel, and its chance to be drawn."""

    masks: Masks
    weights: Floats
    chances: Floats


def draw_pairs(n: int, count: int, rng: np.random.Generator) -> Pairs:
    """In a random order. `count` must be less than the number of all pairs."""
    sizes = np.arange(1, n // 2 + 1)
    sides = np.where(2 * sizes == n, 1, 2)
    existing = np.array([min(comb(n, size), 10**18) for size in sizes.tolist()]) * (sides / 2)
    full = np.zeros(len(sizes), bool)
    while True:
        share = (count - existing[full].sum()) / max(1, sides[~full].sum())
        expected = np.where(full, existing, sides * share)
        if (expected <= existing).all():
            break
        full |= expected > existing
    ends = np.floor(expected.cumsum() + rng.uniform(1e-6, 1 - 1e-6))
    counts = np.diff(ends, prepend=0).astype(int)
    parts = zip(sizes.tolist(), counts, existing, strict=True)
    masks = np.vstack([_distinct(n, *part, rng) for part in parts])
    each = np.repeat(np.arange(len(sizes)), counts)
    drawn = np.where(expected < 1, expected, counts)[each]
    weights = (sides / (sizes * (n - sizes)))[each] / drawn
    order = rng.permutation(len(masks))
    return Pairs(masks[order], weights[order], (drawn / existing[each])[order])


def _distinct(n: int, size: int, count: int, existing: float, rng: np.random.Generator) -> Masks:
    """Of two halves, the one that holds the first token stands for the pair."""
    if 4 * count > existing:
        masks = all_masks(size, n)
        masks = masks[masks[:, 0]] if 2 * size == n else masks
        return masks[rng.choice(len(masks), count, replace=False)]
    masks = np.zeros((0, n), bool)
    while len(masks) < count:
        more = random_masks(np.full(count - len(masks), size), n, rng)
        masks = np.vstack([masks, more == more[:, :1] if 2 * size == n else more])
        masks = masks[np.sort(distinct_rows(masks)[0])]
    return masks


def _estimate(signs: Floats, gaps: Floats, drawn: Pairs) -> tuple[Floats, Floats]:
    """A gap is a subset's value less its complement's. The first row is the whole text."""
    n = signs.shape[1]
    means = signs[1:].mean(1)
    centred = signs[1:] - means[:, None]
    weighted = centred.T * drawn.weights
    # How each pair's gap moves each score, among scores that keep their sum.
    influence = np.linalg.pinv(weighted @ centred, 1e-10, hermitian=True) @ weighted

    def regress(values: Floats) -> Floats:
        return np.asarray(values[0] / n + influence @ (values[1:] - values[0] * means))

    scores = regress(gaps)
    missed = unseen = gaps - signs @ scores
    nonlinear = np.abs(missed).max() > 1e-9 * np.abs(gaps).max()
    if nonlinear and min(len(gaps), MOST_FITTED) >= LEAST_PER_TOKEN * n:
        scores, missed, unseen = fit_surrogate(signs, gaps, scores, MOST_FITTED)
        # A drawn pair counts once for itself, and for the rest as a pair that was not seen.
        own = np.append(1.0, drawn.chances)
        missed = own * missed + (1 - own) * unseen
        scores = scores + regress(missed)
    residuals = (unseen - signs @ regress(missed))[1:]
    # A regression passes closer to its own rows than it would to others.
    leverage = (centred * influence.T).sum(1).clip(0, 0.9)
    variances = influence**2 @ ((1 - drawn.chances) * (residuals / (1 - leverage)) ** 2)
    return scores, np.sqrt(variances)
