"""One step of the RCNN cell, on a state of three consecutive rows: h, c1 and c2."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from explaincheck.models.activations import LIMIT, P1, P2, P3, P4, Q1, Q2, Q3, Q4
from explaincheck.models.engine.lanes import (
    HAS_AVX512,
    WIDTH,
    at_least,
    at_most,
    inlined,
    kernel,
    load,
    load_shared,
    multiply_add,
    rough_inverse_root,
    splat,
    store,
    store_low_halves,
    totals,
)
from explaincheck.models.engine.product import (
    STATE_UNIT,
    TILE_ROWS,
    Array,
    aligned_zeros,
    multiply,
    padded,
    paired,
    panels,
)

# Adding this rounds a small float to a whole number, and leaves that in the low bits.
ROUNDER = 1.5 * 2**23
# The series of sinh, bent so that the error of tanh is least.
SINH1, SINH2, SINH3 = 0.16681435, 0.00815317, 0.00024632
# The flat offset of each row of a group.
Rows = tuple[int, ...]


class CellWeights(NamedTuple):
    """`network.Cell`, with every size filled up to whole vectors. The padding stays zero."""

    project: Array
    recurrent: Array
    # What the product with `recurrent` is multiplied by: ones, unless this is a draft.
    scale: Array
    gate_bias: Array
    state_bias: Array

    @classmethod
    def read(cls, weights: Mapping[str, Array], name: str, draft: bool = False) -> "CellWeights":
        recurrent = padded(weights[f"{name}.recurrent.weight"].T)
        exact = panels(recurrent), padded(np.ones(recurrent.shape[1], np.float32))
        project = weights[f"{name}.project.weight"].T
        return cls(
            panels(padded(project.reshape(len(project), 3, -1)).reshape(len(project), -1)),
            *(paired(recurrent) if draft else exact),
            padded(weights[f"{name}.gate_bias"]),
            padded(weights[f"{name}.state_bias"]),
        )

    def inputs(self, vectors: Array) -> Array:
        """W x, W1 x and W2 x for each word vector, side by side."""
        out = aligned_zeros(len(vectors) + TILE_ROWS, self.project.shape[1])
        _project(np.ascontiguousarray(vectors), self.project, out)
        return out


@kernel
def _project(vectors: Array, weights: Array, out: Array) -> None:
    starts = np.empty(TILE_ROWS, np.int64)
    for first in range(0, len(vectors), TILE_ROWS):
        for r in range(TILE_ROWS):
            starts[r] = min(first + r, len(vectors) - 1) * vectors.shape[1]
        multiply(vectors, starts, weights, out[first:])


@inlined
def _rough_tanh(x: Any) -> Any:
    """sinh over cosh, with no division. Within 1e-4."""
    s, one = at_most(x * x, splat(LIMIT * LIMIT)), splat(1.0)
    series = multiply_add(multiply_add(splat(SINH3), s, splat(SINH2)), s, splat(SINH1))
    sinh = x * multiply_add(series, s, one)
    return sinh * rough_inverse_root(multiply_add(sinh, sinh, one))


@inlined
def _tanh(x: Any, draft: bool) -> Any:
    """`activations.tanh`, on lanes."""
    if HAS_AVX512 and draft:
        return _rough_tanh(x)
    x = at_least(at_most(x, splat(LIMIT)), splat(-LIMIT))
    s, one = x * x, splat(1.0)
    above = multiply_add(multiply_add(splat(P4), s, splat(P3)), s, splat(P2))
    above = multiply_add(multiply_add(above, s, splat(P1)), s, one)
    below = multiply_add(multiply_add(splat(Q4), s, splat(Q3)), s, splat(Q2))
    below = multiply_add(multiply_add(below, s, splat(Q1)), s, one)
    return x * above / below


@inlined
def remember(
    cell: CellWeights,
    inputs: Array,
    x: Rows,
    mixed: Array,
    u: Rows,
    states: Array,
    h: Rows,
    draft: bool,
) -> None:
    """Update c1 and c2 of the states at `h`, from the inputs at `x` and U h at `u`.

    A row may stand twice in a group, since all rows are read before any is written.
    """
    size, half = len(cell.gate_bias), splat(0.5)
    for j in range(0, size, WIDTH):
        biased = load(inputs, x, j) + load_shared(cell.gate_bias, j)
        gate = multiply_add(load(mixed, u, j), load_shared(cell.scale, j), biased)
        f = multiply_add(half, _tanh(half * gate, draft), half)
        c1, c2 = load(states, h, size + j), load(states, h, 2 * size + j)
        x1, fresh = load(inputs, x, size + j), load(inputs, x, 2 * size + j) + c1
        store(states, h, size + j, multiply_add(f, c1 - x1, x1))
        store(states, h, 2 * size + j, multiply_add(f, c2 - fresh, fresh))


@inlined
def express(cell: CellWeights, states: Array, h: Rows, output: Array, draft: bool) -> Any:
    """Update each h from c2; return its dot product with `output`. A draft keeps h as integers."""
    size, sums = len(cell.gate_bias), splat(0.0)
    for j in range(0, size, WIDTH):
        state = _tanh(load(states, h, 2 * size + j) + load_shared(cell.state_bias, j), draft)
        sums = multiply_add(state, load_shared(output, j), sums)
        if draft:
            store_low_halves(states, h, j, multiply_add(state, splat(STATE_UNIT), splat(ROUNDER)))
        else:
            store(states, h, j, state)
    return totals(sums)


@inlined
def read_out(states: Array, h: int, weights: Array, w: int, size: int) -> np.float32:
    """The dot product of the state at flat offset `h` and the weights at `w`."""
    sums = splat(0.0)
    for j in range(0, size, WIDTH):
        sums = multiply_add(load_shared(states, h + j), load_shared(weights, w + j), sums)
    result: np.float32 = totals(sums)[0]
    return result
