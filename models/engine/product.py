"""Matrix products of a few scattered rows with weights that were laid out once beforehand."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from explaincheck.models.engine import lanes
from explaincheck.models.engine.lanes import WIDTH, inlined, intrinsic

Array = NDArray[np.float32]
Indices = NDArray[np.int64]

# A tile of TILE_ROWS by PANEL sums fills three quarters of the processor's registers.
TILE_ROWS = 6
PANEL_VECTORS = 4 if lanes.HAS_AVX512 else 2
PANEL = PANEL_VECTORS * WIDTH
CACHE_LINE = 64
# A state of 1 as a 16-bit integer. The rest of a sum's 31 bits are left to the weights.
STATE_UNIT = 2**13


def aligned_zeros(*shape: int) -> Array:
    """Zeros that begin at a cache line, so that no vector straddles two."""
    count = int(np.prod(shape))
    spare = np.zeros(count + CACHE_LINE // 4, np.float32)
    start = -spare.ctypes.data % CACHE_LINE // 4
    return spare[start : start + count].reshape(shape)


def padded(values: Array) -> Array:
    """`values` with its last axis filled up with zeros to whole vectors."""
    size = values.shape[-1]
    result = aligned_zeros(*values.shape[:-1], -(-size // WIDTH) * WIDTH)
    result[..., :size] = values
    return result


def panels(matrix: Array) -> Array:
    """A (depth, columns) matrix in the order in which `multiply` reads it. The shape is kept."""
    whole = matrix.shape[1] // PANEL * PANEL
    edges = [*range(PANEL, whole + 1, PANEL), *range(whole + WIDTH, matrix.shape[1], WIDTH)]
    result = aligned_zeros(*matrix.shape)
    result.ravel()[:] = np.concatenate([part.ravel() for part in np.split(matrix, edges, axis=1)])
    return result


def paired(matrix: Array) -> tuple[Array, Array]:
    """Panels for `multiply_pairs`, and the factor that turns each column's sum back into floats.

    Each column is scaled as far as its sum cannot overflow while states stay within STATE_UNIT.
    """
    matrix = np.pad(matrix, ((0, len(matrix) % 2), (0, 0)))
    sizes = np.abs(matrix.astype(np.float64)) + 1e-30
    room = 2**31 / (STATE_UNIT + 1) - len(matrix)
    scale = np.minimum(room / sizes.sum(0), (2**15 - 1) / sizes.max(0)).clip(max=1e20)
    whole = (matrix * scale).round().astype(np.int16)
    pairs = np.ascontiguousarray(whole.reshape(-1, 2, matrix.shape[1]).transpose(0, 2, 1))
    return panels(pairs.view(np.float32)[:, :, 0]), padded(
        (1 / scale / STATE_UNIT).astype(np.float32)
    )


def _tile(vectors: int, in_pairs: bool) -> Any:
    index, sum_type = ir.IntType(64), lanes.WHOLES if in_pairs else lanes.VECTOR
    accumulate = lanes.emit_multiply_add_pairs if in_pairs else lanes.emit_multiply_add

    def vector(builder: Any, line: Any, number: int) -> Any:
        return lanes.emit_vector_address(builder, line, index(number * WIDTH))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = [
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[:4], args[:4], strict=True)
        ]
        rows, starts, weights, out = (array.data for array in arrays)
        depth, columns = cgutils.unpack_tuple(builder, arrays[2].shape)
        panel = builder.gep(weights, [builder.mul(args[4], depth)])
        sources = [
            builder.gep(rows, [builder.load(builder.gep(starts, [index(r)]))])
            for r in range(TILE_ROWS)
        ]
        sums = [
            [cgutils.alloca_once_value(builder, sum_type(None)) for _ in range(vectors)]
            for _ in sources
        ]
        with cgutils.for_range(builder, depth) as loop:
            line = builder.gep(panel, [builder.mul(loop.index, index(vectors * WIDTH))])
            factors = [builder.load(vector(builder, line, v), align=4) for v in range(vectors)]
            for source, row_sums in zip(sources, sums, strict=True):
                x = lanes.emit_splat(builder, builder.load(builder.gep(source, [loop.index])))
                for factor, held in zip(factors, row_sums, strict=True):
                    builder.store(accumulate(builder, x, factor, builder.load(held)), held)
        for r, row_sums in enumerate(sums):
            line = builder.gep(out, [builder.add(builder.mul(columns, index(r)), args[4])])
            for v, held in enumerate(row_sums):
                result = builder.load(held)
                result = builder.sitofp(result, lanes.VECTOR) if in_pairs else result
                builder.store(result, vector(builder, line, v), align=4)

    @intrinsic
    def tile(_: Any, rows: Any, starts: Any, weights: Any, out: Any, column: Any) -> Any:
        return types.void(rows, starts, weights, out, types.int64), emit

    return tile


_wide, _narrow = _tile(PANEL_VECTORS, False), _tile(1, False)
_wide_pairs, _narrow_pairs = _tile(PANEL_VECTORS, True), _tile(1, True)


@inlined
def multiply(rows: Array, starts: Indices, weights: Array, out: Array) -> None:
    """out[r] = x @ weights, for the TILE_ROWS rows x that begin at the flat offsets `starts`."""
    whole = weights.shape[1] // PANEL * PANEL
    for column in range(0, whole, PANEL):
        _wide(rows, starts, weights, out, column)
    for column in range(whole, weights.shape[1], WIDTH):
        _narrow(rows, starts, weights, out, column)


@inlined
def multiply_pairs(rows: Array, starts: Indices, weights: Array, out: Array) -> None:
    """`multiply`, where each float of `rows` and `weights` holds two 16-bit integers."""
    whole = weights.shape[1] // PANEL * PANEL
    for column in range(0, whole, PANEL):
        _wide_pairs(rows, starts, weights, out, column)
    for column in range(whole, weights.shape[1], WIDTH):
        _narrow_pairs(rows, starts, weights, out, column)
