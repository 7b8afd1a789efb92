"""Matrix products of a few scattered rows with weights that were laid out once beforehand."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from explaincheck.models.engine import lanes
from explaincheck.models.engine.lanes import WIDTH, inlined

Array = NDArray[np.float32]
Indices = NDArray[np.int64]

# A tile of TILE_ROWS by PANEL sums fills three quarters of the processor's registers.
TILE_ROWS = 6
PANEL_VECTORS = 4 if lanes.HAS_AVX512 else 2
PANEL = PANEL_VECTORS * WIDTH
CACHE_LINE = 64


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


def _tile(vectors: int) -> Any:
    @intrinsic
    def tile(_: Any, rows: Any, starts: Any, weights: Any, out: Any, column: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            index = ir.IntType(64)
            arrays = [
                context.make_array(kind)(context, builder, array)
                for kind, array in zip(signature.args[:4], args[:4], strict=True)
            ]
            rows_at, starts_at, weights_at, out_at = (array.data for array in arrays)
            depth, columns = cgutils.unpack_tuple(builder, arrays[2].shape)
            panel = builder.gep(weights_at, [builder.mul(args[4], depth)])
            sources = [
                builder.gep(rows_at, [builder.load(builder.gep(starts_at, [index(r)]))])
                for r in range(TILE_ROWS)
            ]
            sums = [
                [cgutils.alloca_once_value(builder, lanes.VECTOR(None)) for _ in range(vectors)]
                for _ in sources
            ]
            with cgutils.for_range(builder, depth) as loop:
                line = builder.gep(panel, [builder.mul(loop.index, index(vectors * WIDTH))])
                factors = [
                    builder.load(
                        lanes.emit_vector_address(builder, line, index(v * WIDTH)), align=4
                    )
                    for v in range(vectors)
                ]
                for source, row_sums in zip(sources, sums, strict=True):
                    x = lanes.emit_splat(builder, builder.load(builder.gep(source, [loop.index])))
                    for factor, held in zip(factors, row_sums, strict=True):
                        added = lanes.emit_multiply_add(builder, x, factor, builder.load(held))
                        builder.store(added, held)
            for r, row_sums in enumerate(sums):
                line = builder.gep(out_at, [builder.add(builder.mul(columns, index(r)), args[4])])
                for v, held in enumerate(row_sums):
                    address = lanes.emit_vector_address(builder, line, index(v * WIDTH))
                    builder.store(builder.load(held), address, align=4)

        return types.void(rows, starts, weights, out, types.int64), emit

    return tile


_wide_tile, _narrow_tile = _tile(PANEL_VECTORS), _tile(1)


@inlined
def multiply(rows: Array, starts: Indices, weights: Array, out: Array) -> None:
    """out[r] = x @ weights, for the TILE_ROWS rows x that begin at the flat offsets `starts`."""
    whole = weights.shape[1] // PANEL * PANEL
    for column in range(0, whole, PANEL):
        _wide_tile(rows, starts, weights, out, column)
    for column in range(whole, weights.shape[1], WIDTH):
        _narrow_tile(rows, starts, weights, out, column)
