"""Exact answers from a table of a game's value on every subset."""

from collections.abc import Callable
from math import comb

import numpy as np

from explaincheck.game import Floats, Masks

BATCH = 1 << 16


def subset_table(game: Callable[[Masks], Floats], features: int) -> Floats:
    """Shape (2,) * features: index 1 on axis i means that feature i is kept."""
    table = np.empty(1 << features)
    for start in range(0, len(table), BATCH):
        numbers = np.arange(start, min(start + BATCH, len(table)), dtype=">u4")
        bits = np.unpackbits(numbers.view(np.uint8).reshape(-1, 4), axis=1)
        table[start : start + BATCH] = game(bits[:, 32 - features :].astype(bool))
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
