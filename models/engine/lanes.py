"""One processor register of floats as a Numba type, so that loops vectorise exactly as written."""

import operator
from collections.abc import Callable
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
        super().__init__(name=f"lanes{WIDTH}")  # type: ignore[no-untyped-call]


lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        super().__init__(manager, lanes_type, VECTOR)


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


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The floats of a contiguous array from a flat offset on. Bounds are not checked."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = emit_address(context, builder, array, args[0])
        return builder.load(emit_vector_address(builder, address, args[1]), align=4)

    return lanes(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = emit_address(context, builder, array, args[0])
        builder.store(args[2], emit_vector_address(builder, address, args[1]), align=4)

    return types.void(array, types.int64, lanes), emit


@intrinsic
def store_low_halves(_: Any, array: Any, start: Any, offset: Any, value: Any) -> Any:
    """The low 16 bits of each lane, `offset` such halves after the float at `start`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        first = builder.gep(emit_address(context, builder, array, args[0]), [args[1]])
        address = builder.gep(
            builder.bitcast(first, ir.IntType(16).as_pointer()),
            [args[2]],
            source_etype=ir.IntType(16),
        )
        halves = builder.trunc(
            builder.bitcast(args[3], WHOLES), ir.VectorType(ir.IntType(16), WIDTH)
        )
        builder.store(halves, builder.bitcast(address, halves.type.as_pointer()), align=2)

    return types.void(array, types.int64, types.int64, lanes), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return lanes(types.float32), lambda _, builder, __, args: emit_splat(builder, args[0])


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return lanes(a, b, c), lambda _, builder, __, args: emit_multiply_add(builder, *args)


@intrinsic
def clip(_: Any, value: Any, low: Any, high: Any) -> Any:
    """NaN stays NaN."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        x, lowest, highest = args
        x = builder.select(builder.fcmp_ordered("<", highest, x), highest, x)
        return builder.select(builder.fcmp_ordered(">", lowest, x), lowest, x)

    return lanes(value, low, high), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes, by halving."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        x, half = args[0], WIDTH // 2
        while half:
            upper = WHOLES([(i + half) % WIDTH for i in range(WIDTH)])
            x, half = builder.fadd(x, builder.shuffle_vector(x, x, upper)), half // 2
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float32(value), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return lanes(a, b), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    @overload(operation)
    def choose(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if a == lanes and b == lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
