"""One step of the RCNN cell, on a state of three consecutive rows: h, c1 and c2."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from explaincheck.models.activations import LIMIT, P1, P2, P3, P4, Q1, Q2, Q3, Q4
from explaincheck.models.engine.lanes import (
    WIDTH,
    clip,
    inlined,
    kernel,
    load,
    multiply_add,
    splat,
    store,
    total,
)
from explaincheck.models.engine.product import (
    TILE_ROWS,
    Array,
    aligned_zeros,
    multiply,
    padded,
    panels,
)


class CellWeights(NamedTuple):
    """`network.Cell`, with every size filled up to whole vectors. The padding stays zero."""

    project: Array
    recurrent: Array
    gate_bias: Array
    state_bias: Array

    @classmethod
    def read(cls, weights: Mapping[str, Array], name: str) -> "CellWeights":
        project = weights[f"{name}.project.weight"].T
        return cls(
            panels(padded(project.reshape(len(project), 3, -1)).reshape(len(project), -1)),
            panels(padded(weights[f"{name}.recurrent.weight"].T)),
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
def _tanh(x: Any) -> Any:
    """`activations.tanh`, on lanes."""
    x = clip(x, splat(-LIMIT), splat(LIMIT))
    s, one = x * x, splat(1.0)
    above = multiply_add(multiply_add(splat(P4), s, splat(P3)), s, splat(P2))
    above = multiply_add(multiply_add(above, s, splat(P1)), s, one)
    below = multiply_add(multiply_add(splat(Q4), s, splat(Q3)), s, splat(Q2))
    below = multiply_add(multiply_add(below, s, splat(Q1)), s, one)
    return x * above / below


@inlined
def step(
    cell: CellWeights, inputs: Array, x: int, mixed: Array, u: int, states: Array, h: int
) -> None:
    """Update the state at flat offset `h`, from the inputs at `x` and from U h at `u`."""
    size, half = len(cell.gate_bias), splat(0.5)
    # Two short loops overlap their divisions better than one long one.
    for j in range(0, size, WIDTH):
        gate = load(inputs, x + j) + load(cell.gate_bias, j) + load(mixed, u + j)
        f = multiply_add(half, _tanh(half * gate), half)
        c1, c2 = load(states, h + size + j), load(states, h + 2 * size + j)
        x1, fresh = load(inputs, x + size + j), load(inputs, x + 2 * size + j) + c1
        store(states, h + size + j, multiply_add(f, c1 - x1, x1))
        store(states, h + 2 * size + j, multiply_add(f, c2 - fresh, fresh))
    for j in range(0, size, WIDTH):
        store(states, h + j, _tanh(load(states, h + 2 * size + j) + load(cell.state_bias, j)))


@inlined
def read_out(states: Array, h: int, weights: Array, w: int, size: int) -> np.float32:
    """The dot product of the state at flat offset `h` and the weights at `w`."""
    sums = splat(0.0)
    for j in range(0, size, WIDTH):
        sums = multiply_add(load(states, h + j), load(weights, w + j), sums)
    result: np.float32 = total(sums)
    return result
