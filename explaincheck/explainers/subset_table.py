"""Exact answers from a table of a game's value on every subset."""

from collections.abc import Callable
from math import comb
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from explaincheck.errors import InputError
from explaincheck.game import Floats, Game, Masks

BATCH = 1 << 16
MAX_FEATURES = 24
# A game's table lives as long as the game, so that both oracles read the same one.
_tables: WeakKeyDictionary[Game, Floats] = WeakKeyDictionary()


def table_of(game: Game) -> Floats:
    if game.n_features > MAX_FEATURES:
        raise InputError(f"An exact answer needs every subset, so {too_large(game.n_features)}.")
    if game not in _tables:
        _tables[game] = subset_table(game, game.n_features)
    return _tables[game]


def too_large(features: int, most: int = MAX_FEATURES) -> str:
    return (
        f"it takes at most {most} features, and a text has {features}. Use larger units "
        "(--units sentence), a shorter text, or an estimator: leverage-shap for Shapley values, "
        "and sis for sufficient subsets"
    )


def subset_table(game: Callable[[Masks], Floats], features: int) -> Floats:
    """Shape (2,) * features: index 1 on axis i means that feature i is kept."""
    table = np.empty(1 << features)
    for start in range(0, len(table), BATCH):
        numbers = np.arange(start, min(start + BATCH, len(table)))
        table[start : start + BATCH] = game(_masks(numbers, features))
    return table.reshape((2,) * features)


def shapley_values(table: Floats) -> Floats:
    """Equation 2.3 of Camburu, "Explaining Deep Neural Networks"."""
    n = table.ndim
    if not n:
        return np.zeros(0)
    by_size = np.array([1 / (n * comb(n - 1, size)) for size in range(n)])
    weights = by_size[np.bitwise_count(np.arange(table.size // 2))]
    halves = (table.reshape(1 << i, 2, -1) for i in range(n))
    return np.array([((half[:, 1] - half[:, 0]).ravel() * weights).sum() for half in halves])


def minimal_subsets(table: Floats, tolerance: float) -> Masks:
    """Equations 2.4 and 2.5: every sufficient subset with no sufficient subset inside it.

    Sufficiency is not monotone, so each subset is checked against all of its parts. They come
    smallest first.
    """
    n = table.ndim
    sufficient = np.abs(table.ravel() - table.flat[-1]) <= tolerance
    # `within` marks the subsets that are sufficient or hold one that is.
    within, beyond = sufficient.copy(), np.zeros_like(sufficient)
    for i in range(n):
        halves = within.reshape(1 << i, 2, -1)
        halves[:, 1] |= halves[:, 0]
    for i in range(n):
        beyond.reshape(1 << i, 2, -1)[:, 1] |= within.reshape(1 << i, 2, -1)[:, 0]
    numbers = np.flatnonzero(sufficient & ~beyond)[::-1]
    return _masks(numbers[np.argsort(np.bitwise_count(numbers), kind="stable")], n)


def _masks(numbers: NDArray[np.intp], features: int) -> Masks:
    bits = np.unpackbits(numbers.astype(">u4").view(np.uint8).reshape(-1, 4), axis=1)
    return bits[:, 32 - features :].astype(bool)
