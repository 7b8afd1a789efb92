"""A few processor registers of floats as one Numba type, so that loops vectorise as written.

Each register belongs to another row. A gate is a long chain of dependent instructions, and only
chains that are interleaved keep the processor busy.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model

from explaincheck.models.compiling import compiled

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
HAS_AVX512 = "+avx512bw" in _FEATURES
HAS_PAIRS = HAS_AVX512 or "+avx2" in _FEATURES
WIDTH = 16 if HAS_AVX512 else 8
GROUP = 3 if HAS_AVX512 else 2
VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
WHOLES = ir.VectorType(ir.IntType(32), WIDTH)

# An intrinsic is defined with a typing context first, and called without it.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
# Without fast-math, every sum keeps the order that is written.
kernel = compiled(cache=True, nogil=True)
# For code that allocates nothing: counting references to arrays would stall its loops.
inlined = compiled(forceinline=True, _nrt=False)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"lanes{GROUP}x{WIDTH}")


lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        registers = ir.ArrayType(VECTOR, GROUP)
        super().__init__(manager, lanes_type, registers)  # type: ignore[no-untyped-call]


def emit_address(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def emit_vector_address(builder: Any, address: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(address, [offset]), VECTOR.as_pointer())


def emit_splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, WHOLES(None))


def emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    signature = ir.FunctionType(VECTOR, [VECTOR] * 3)
    name = f"llvm.fmuladd.v{WIDTH}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), [a, b, c])


def emit_multiply_add_pairs(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Each lane of `a` and `b` is two 16-bit integers, and of `c` one of 32 bits."""
    if not HAS_PAIRS:
        return c  # compiled but never run
    halves = ir.VectorType(ir.IntType(16), 2 * WIDTH)
    name = "llvm.x86.avx512.pmaddw.d.512" if HAS_AVX512 else "llvm.x86.avx2.pmadd.wd"
    pairs = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(WHOLES, [halves] * 2), name
    )
    return builder.add(builder.call(pairs, [builder.bitcast(x, halves) for x in (a, b)]), c)


def _each(builder: Any, emit: Callable[..., Any], *groups: Any) -> Any:
    """`emit` for each row of the groups, which are lanes or tuples."""
    members = [cgutils.unpack_tuple(builder, group, GROUP) for group in groups]
    results = [emit(*row) for row in zip(*members, strict=True)]
    return cgutils.pack_array(builder, results) if results[0] is not None else None


def _repeated(builder: Any, vector: Any) -> Any:
    return cgutils.pack_array(builder, [vector] * GROUP)


@intrinsic
def group_of(_: Any, offsets: Any, first: Any) -> Any:
    """The GROUP flat offsets from `first` on, one for each row."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = builder.gep(emit_address(context, builder, offsets, args[0]), [args[1]])
        places = (builder.gep(start, [ir.IntType(64)(row)]) for row in range(GROUP))
        return cgutils.pack_array(builder, [builder.load(place) for place in places])

    return types.UniTuple(types.int64, GROUP)(offsets, types.int64), emit


@intrinsic
def load(_: Any, array: Any, rows: Any, column: Any) -> Any:
    """Each row's floats from `column` on. The array is contiguous; bounds are not checked."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = builder.gep(emit_address(context, builder, array, args[0]), [args[2]])

        def read(row: Any) -> Any:
            return builder.load(emit_vector_address(builder, start, row), align=4)

        return _each(builder, read, args[1])

    return lanes(array, rows, types.int64), emit


@intrinsic
def load_shared(_: Any, array: Any, offset: Any) -> Any:
    """The same floats for every row."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start = emit_address(context, builder, array, args[0])
        vector = builder.load(emit_vector_address(builder, start, args[1]), align=4)
        return _repeated(builder, vector)

    return lanes(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, rows: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        start = builder.gep(emit_address(context, builder, array, args[0]), [args[2]])

        def write(row: Any, vector: Any) -> None:
            builder.store(vector, emit_vector_address(builder, start, row), align=4)

        _each(builder, write, args[1], args[3])

    return types.void(array, rows, types.int64, lanes), emit


@intrinsic
def store_low_halves(_: Any, array: Any, rows: Any, column: Any, value: Any) -> Any:
    """The low 16 bits of each lane, `column` such halves into each row."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        start, half = emit_address(context, builder, array, args[0]), ir.IntType(16)

        def write(row: Any, vector: Any) -> None:
            first = builder.bitcast(builder.gep(start, [row]), half.as_pointer())
            address = builder.gep(first, [args[2]], source_etype=half)
            halves = builder.trunc(builder.bitcast(vector, WHOLES), ir.VectorType(half, WIDTH))
            builder.store(halves, builder.bitcast(address, halves.type.as_pointer()), align=2)

        _each(builder, write, args[1], args[3])

    return types.void(array, rows, types.int64, lanes), emit


@intrinsic
def copy_vector(_: Any, array: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        start = emit_address(context, builder, array, args[0])
        vector = builder.load(emit_vector_address(builder, start, args[1]), align=4)
        builder.store(vector, emit_vector_address(builder, start, args[2]), align=4)

    return types.void(array, types.int64, types.int64), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _repeated(builder, emit_splat(builder, args[0]))

    return lanes(types.float32), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _each(builder, partial(emit_multiply_add, builder), *args)

    return lanes(a, b, c), emit


def _bound(comparison: str) -> Callable[..., Any]:
    """NaN stays NaN."""

    @intrinsic
    def apply(_: Any, value: Any, limit: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            def bounded(x: Any, limit: Any) -> Any:
                return builder.select(builder.fcmp_ordered(comparison, limit, x), limit, x)

            return _each(builder, bounded, *args)

        return lanes(value, limit), emit

    return apply


at_most, at_least = _bound("<"), _bound(">")


@intrinsic
def rough_inverse_root(_: Any, value: Any) -> Any:
    """One over the square root, to 14 bits. Only AVX-512 has it."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        if not HAS_AVX512:
            return args[0]  # compiled but never run
        every = ir.IntType(WIDTH)(-1)
        signature = ir.FunctionType(VECTOR, [VECTOR, VECTOR, every.type])
        name = "llvm.x86.avx512.rsqrt14.ps.512"
        root = cgutils.get_or_insert_function(builder.module, signature, name)
        return _each(builder, lambda x: builder.call(root, [x, x, every]), args[0])

    return lanes(value), emit


@intrinsic
def totals(_: Any, value: Any) -> Any:
    """The sum of each row's lanes, by halving."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        def summed(x: Any) -> Any:
            half = WIDTH // 2
            while half:
                upper = WHOLES([(i + half) % WIDTH for i in range(WIDTH)])
                x, half = builder.fadd(x, builder.shuffle_vector(x, x, upper)), half // 2
            return builder.extract_element(x, ir.IntType(32)(0))

        return _each(builder, summed, args[0])

    return types.UniTuple(types.float32, GROUP)(value), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return _each(builder, getattr(builder, instruction), *args)

        return lanes(a, b), emit

    @overload(operation)
    def choose(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if a == lanes and b == lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
