"""Masks for estimators, made without a loop over rows."""

from itertools import chain, combinations
from math import comb

import numpy as np
from numpy.typing import NDArray

from explaincheck.game import Floats, Masks

# Rows at a time in a regression's sums, which bounds its memory.
BLOCK_CELLS = 1 << 19


def random_masks(sizes: NDArray[np.int64], features: int, rng: np.random.Generator) -> Masks:
    """One uniformly drawn subset of each size."""
    masks = np.arange(features) < sizes[:, None]
    return rng.permuted(masks, axis=1, out=masks)


def all_masks(size: int, features: int) -> Masks:
    count = comb(features, size)
    members = np.fromiter(chain.from_iterable(combinations(range(features), size)), np.int64)
    masks = np.zeros((count, features), bool)
    masks[np.arange(count).repeat(size), members] = True
    return masks


def weighted_moments(masks: Masks, values: Floats, weights: Floats) -> Floats:
    """The weighted sums of products between the columns of [masks, 1, values]."""
    features = masks.shape[1]
    moments = np.zeros((features + 2, features + 2))
    step = max(1, BLOCK_CELLS // (features + 2))
    for start in range(0, len(masks), step):
        rows = slice(start, start + step)
        roots = np.sqrt(weights[rows])
        block = np.empty((len(roots), features + 2))
        np.multiply(masks[rows], roots[:, None], out=block[:, :features])
        block[:, -2], block[:, -1] = roots, roots * values[rows]
        moments += block.T @ block
    return moments
