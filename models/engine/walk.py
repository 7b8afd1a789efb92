"""Runs cells over blocks of sorted masks. Rows that begin alike share that work."""

import numpy as np

from explaincheck.game import Masks
from explaincheck.models.engine.cell import CellWeights, express, read_out, remember
from explaincheck.models.engine.lanes import GROUP, WIDTH, copy_vector, group_of, inlined, kernel
from explaincheck.models.engine.product import TILE_ROWS, Array, Indices, multiply, multiply_pairs

# The states of this many rows stay in the second-level cache beside the weights.
BLOCK = 96
# A tile lists the flat offsets of its rows' states, then of their inputs, then of their U h.
INPUTS, MIXED = TILE_ROWS, 2 * TILE_ROWS


@kernel
def _lay_out(masks: Masks, rows: Indices, occlude: bool, reverse: bool) -> tuple[Indices, ...]:
    """Each row's positions in reading order, their number, and how many the row above shares.

    An occluded token has the position one past the last.
    """
    n = masks.shape[1]
    positions = np.empty((len(rows), n + 1), np.int64)
    lengths, shared = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    for r in range(len(rows)):
        mask, length = masks[rows[r]], 0
        for i in range(n):
            at = n - 1 - i if reverse else i
            positions[r, length] = at if mask[at] else n
            length += mask[at] | occlude
        lengths[r] = length
        if r:
            most, same = min(length, lengths[r - 1]), 0
            while same < most and positions[r, same] == positions[r - 1, same]:
                same += 1
            shared[r] = same
    return positions, lengths, shared


@inlined
def _enter(t: int, lengths: Indices, shared: Indices, states: Array, active: Indices) -> int:
    """List the rows that take step `t`. One that parts from those above copies their state."""
    count = leader = 0
    width = states.shape[1]
    for r in range(len(lengths)):
        if shared[r] == t and t:
            for j in range(0, width, WIDTH):
                copy_vector(states, leader * width + j, r * width + j)
        leader = r if shared[r] <= t else leader
        active[count] = r
        count += (shared[r] <= t) & (t < lengths[r])
    _fill_up(active, count)
    return count


@inlined
def _fill_up(active: Indices, count: int) -> None:
    """A last tile repeats the last active row."""
    for i in range(count, count + TILE_ROWS if count else 0):
        active[i] = active[count - 1]


@inlined
def _remember_tile(
    cell: CellWeights,
    inputs: Array,
    mixed: Array,
    states: Array,
    tile: Indices,
    filled: int,
    draft: bool,
) -> None:
    for i in range(0, filled, GROUP):
        x, u = group_of(tile, INPUTS + i), group_of(tile, MIXED + i)
        remember(cell, inputs, x, mixed, u, states, group_of(tile, i), draft)


@kernel
def _new_tile(size: int) -> Indices:
    tile = np.empty(3 * TILE_ROWS, np.int64)
    for i in range(TILE_ROWS):
        tile[MIXED + i] = i * size
    return tile


@kernel
def add_selection_logits(
    masks: Masks,
    order: Indices,
    occlude: bool,
    reverse: bool,
    draft: bool,
    cell: CellWeights,
    inputs: Array,
    output: Array,
    states: Array,
    mixed: Array,
    logits: Array,
) -> None:
    """Add one direction's part to `logits`, of shape (rows, tokens + 1)."""
    size, width = len(cell.gate_bias), states.shape[1]
    active, tile = np.empty(BLOCK + TILE_ROWS, np.int64), _new_tile(size)
    parts = np.empty((BLOCK, masks.shape[1]), np.float32)
    for block in range(0, len(order), BLOCK):
        rows = order[block : block + BLOCK]
        positions, lengths, shared = _lay_out(masks, rows, occlude, reverse)
        states[: len(rows)] = 0
        for t in range(lengths.max()):
            count = _enter(t, lengths, shared, states, active)
            for first in range(0, count, TILE_ROWS):
                filled = min(TILE_ROWS, count - first)
                for i in range(TILE_ROWS):
                    tile[i] = active[first + i] * width
                    tile[INPUTS + i] = positions[active[first + i], t] * width
                if draft:
                    multiply_pairs(states, tile, cell.recurrent, mixed)
                else:
                    multiply(states, tile, cell.recurrent, mixed)
                # Two short loops overlap their divisions better than one long one.
                _remember_tile(cell, inputs, mixed, states, tile, filled, draft)
                for i in range(0, filled, GROUP):
                    sums = express(cell, states, group_of(tile, i), output, draft)
                    for member in range(GROUP):
                        parts[active[first + i + member], t] = sums[member]
        for r in range(len(rows)):
            for t in range(shared[r]):
                parts[r, t] = parts[r - 1, t]
            for t in range(lengths[r]):
                logits[rows[r], positions[r, t]] += parts[r, t]


@kernel
def prediction_logits(
    selections: Masks,
    lower: CellWeights,
    upper: CellWeights,
    inputs: Array,
    output: Array,
    states: Array,
    mixed: Array,
    between: Array,
) -> Array:
    """Logits without their bias, for sorted selections. `output` is (outputs, 2, size)."""
    size, width = len(lower.gate_bias), states.shape[1]
    above = 3 * size
    active, tile = np.empty(BLOCK + TILE_ROWS, np.int64), _new_tile(size)
    logits = np.empty((len(selections), len(output)), np.float32)
    for block in range(0, len(selections), BLOCK):
        rows = np.arange(block, min(block + BLOCK, len(selections)))
        positions, lengths, shared = _lay_out(selections, rows, False, False)
        states[: len(rows)] = 0
        for t in range(lengths.max() + 1):
            count = _enter(t, lengths, shared, states, active)
            for first in range(0, count, TILE_ROWS):
                filled = min(TILE_ROWS, count - first)
                for i in range(TILE_ROWS):
                    tile[i] = active[first + i] * width
                    tile[INPUTS + i] = positions[active[first + i], t] * above
                multiply(states, tile, lower.recurrent, mixed)
                _remember_tile(lower, inputs, mixed, states, tile, filled, False)
                for i in range(0, filled, GROUP):
                    express(lower, states, group_of(tile, i), output, False)
                multiply(states, tile, upper.project, between)
                for i in range(TILE_ROWS):
                    tile[i] += above
                    tile[INPUTS + i] = i * above
                multiply(states, tile, upper.recurrent, mixed)
                _remember_tile(upper, between, mixed, states, tile, filled, False)
                for i in range(0, filled, GROUP):
                    express(upper, states, group_of(tile, i), output, False)
        for r in range(len(rows)):
            for k in range(len(output)):
                logits[block + r, k] = read_out(
                    states, r * width, output, 2 * k * size, size
                ) + read_out(states, r * width + above, output, (2 * k + 1) * size, size)
    return logits
