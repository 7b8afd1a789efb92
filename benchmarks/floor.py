"""The time that the engine's matrix products alone would take in float32 torch."""

import time

import numpy as np
import torch

from explaincheck.bench.workload import Workload
from explaincheck.game import Masks

BLOCK_ROWS = (64, 128, 256, 512, 1024, 4096)
SECONDS_PER_TRIAL = 0.1


def best_rate(size: int) -> float:
    """Operations per CPU second, at whichever number of rows suits torch best."""
    rates = []
    for rows in BLOCK_ROWS:
        left, right, out = torch.randn(rows, size), torch.randn(size, size), torch.empty(rows, size)
        start, count = time.process_time(), 0
        while (spent := time.process_time() - start) < SECONDS_PER_TRIAL:
            for _ in range(20):
                torch.mm(left, right, out=out)
            count += 20
        rates.append(2 * rows * size * size * count / spent)
    return max(rates)


def distinct_steps(masks: Masks) -> int:
    """Steps of one cell over all rows, where a beginning that rows share is counted once."""
    rows = np.unique(masks, axis=0)
    parted = np.logical_or.accumulate(rows[1:] != rows[:-1], axis=1)
    return int(rows[0].sum() + (rows[1:] & parted).sum())


def operations(workload: Workload, masks: Masks) -> int:
    """One product for each step of the selector's two cells, and five for the predictor's."""
    testbed, tokens = workload
    selections = testbed.bind(tokens, "delete").select(masks)
    products = distinct_steps(masks) + distinct_steps(masks[:, ::-1])
    products += 5 * distinct_steps(selections)
    return 2 * testbed.card.recipe.size**2 * products
