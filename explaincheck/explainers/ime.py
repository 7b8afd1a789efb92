"""IME (Štrumbelj and Kononenko, "An Efficient Explanation of Individual Classifications")."""

import numpy as np
from numpy.typing import NDArray

from explaincheck.explainers.base import UNDERDETERMINED, Explainer, Explanation, Specification
from explaincheck.explainers.subset_table import shapley_values, subset_table
from explaincheck.game import Floats, Game

PILOT_SHARE, ROUNDS = 1 / 3, 2
# A few samples can all miss a rare gain, so every token is treated as if it varied a little.
LEAST_SPREAD = 0.25


class Ime(Explainer):
    specification = Specification(
        summary="IME: each token's mean gain over random orders, with samples by its variance.",
        view="neighbourhood",
        aims_at_shapley=True,
        removal="as the game does; its authors fill in from data, which is --removal sample",
        limits="Each sample serves one token, so it needs more calls than a regression. Its scores "
        "need not sum to the prediction, and few samples understate its standard errors.",
    )

    def explain(self, game: Game, budget: int, rng: np.random.Generator) -> Explanation:
        n = game.n_features
        if not n or (2**n <= max(budget, 2) and not game.is_random):
            return Explanation(shapley_values(subset_table(game, n)), errors=np.zeros(n))
        left = max(1, budget // 2)
        pilot = min(left, n * max(2, int(PILOT_SHARE * left / n)))
        tokens = np.arange(pilot) % n
        gains, left = _gains(game, tokens, rng), left - pilot
        for rounds in range(ROUNDS, 0, -1):
            _, spreads, counts = _moments(tokens, gains, n)
            spreads = spreads + LEAST_SPREAD * spreads.mean() + 1e-12
            more = _allotted(spreads, counts, left // rounds)
            tokens, gains = np.append(tokens, more), np.append(gains, _gains(game, more, rng))
            left -= len(more)
        means, spreads, counts = _moments(tokens, gains, n)
        if counts.min() < 2:
            return Explanation(means, notes=(UNDERDETERMINED,))
        return Explanation(means, errors=spreads / np.sqrt(counts))


def _gains(game: Game, tokens: NDArray[np.intp], rng: np.random.Generator) -> Floats:
    """Both rows of a sample have one draw, so that they differ in that token alone."""
    order = rng.random((len(tokens), game.n_features))
    own = order[np.arange(len(tokens)), tokens, None]
    draws = np.tile(rng.integers(2**31, size=len(tokens)), 2)
    present, absent = game(np.vstack([order <= own, order < own]), draws).reshape(2, -1)
    return np.asarray(present - absent)


def _moments(tokens: NDArray[np.intp], gains: Floats, n: int) -> tuple[Floats, Floats, Floats]:
    counts = np.bincount(tokens, minlength=n).astype(float)
    means = np.bincount(tokens, gains, n) / np.maximum(counts, 1)
    squares = np.bincount(tokens, (gains - means[tokens]) ** 2, n)
    return means, np.sqrt(squares / np.maximum(counts - 1, 1)), counts


def _allotted(spreads: Floats, counts: Floats, samples: int) -> NDArray[np.intp]:
    """The summed variance is least when each token's samples go by its standard deviation."""
    if not samples:
        return np.zeros(0, np.intp)
    lacking = np.maximum(spreads / spreads.sum() * (counts.sum() + samples) - counts, 0)
    ends = np.rint(lacking.cumsum() / lacking.sum() * samples).astype(np.intp)
    return np.repeat(np.arange(len(spreads)), np.diff(ends, prepend=0))
