"""Operations on the vectors of `simd` for kernels in which each lane is a problem of its own.

Such a kernel cannot branch on a lane's value. A comparison gives a *mask*, and `where` picks by it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastreg._kernels.jit.simd import (
    DOUBLES,
    I32,
    LANES,
    VECTOR,
    emit_call,
    emit_shuffle,
    llvm_suffix,
)


class _MaskType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"fastreg.mask{LANES}")


@register_model(_MaskType)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.IntType(1), LANES))


MASK = _MaskType()


def _define(
    function: Any, operands: tuple[Any, ...], result: Any, emit: Callable[..., Any]
) -> None:
    @type_callable(function)
    def typer(context: Any) -> Any:
        if len(operands) == 1:
            return lambda a: result if (a,) == operands else None
        return lambda a, b: result if (a, b) == operands else None

    @lower_builtin(function, *operands)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *args)


# As in Python, a comparison with NaN is false.
_define(operator.lt, (VECTOR, VECTOR), MASK, lambda emit, a, b: emit.fcmp_ordered("<", a, b))
_define(operator.le, (VECTOR, VECTOR), MASK, lambda emit, a, b: emit.fcmp_ordered("<=", a, b))
_define(operator.and_, (MASK, MASK), MASK, ir.IRBuilder.and_)
_define(operator.or_, (MASK, MASK), MASK, ir.IRBuilder.or_)
_define(operator.invert, (MASK,), MASK, ir.IRBuilder.not_)
_define(operator.truediv, (VECTOR, VECTOR), VECTOR, ir.IRBuilder.fdiv)


def _of_llvm(name: str) -> Any:
    def define(typer: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit_call(builder, f"llvm.{name}.{llvm_suffix(DOUBLES)}", DOUBLES, *args)

        return VECTOR(VECTOR), emit

    return intrinsic(define)


sqrt = _of_llvm("sqrt")
magnitude = _of_llvm("fabs")


@intrinsic
def lane_numbers(typer: Any) -> Any:
    """The vector 0, 1, 2 and so on."""
    return VECTOR(), lambda context, builder, _, args: DOUBLES([float(i) for i in range(LANES)])


@intrinsic
def equal(typer: Any, a: Any, b: Any) -> Any:
    """The lanes in which two vectors are equal."""
    return MASK(VECTOR, VECTOR), lambda context, builder, _, args: builder.fcmp_ordered("==", *args)


@intrinsic
def where(typer: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return VECTOR(MASK, VECTOR, VECTOR), lambda context, builder, _, args: builder.select(*args)


@intrinsic
def ones_where(typer: Any, mask: Any) -> Any:
    """One in the lanes of the mask, and zero in the others."""
    return VECTOR(MASK), lambda context, builder, _, args: builder.uitofp(args[0], DOUBLES)


@intrinsic
def any_lane(typer: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(MASK), emit


@intrinsic
def as_two_counts(typer: Any, first: Any, second: Any) -> Any:
    """A vector whose bytes are, in each lane, those of two whole numbers as 32-bit integers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counts = [builder.fptosi(arg, ir.VectorType(I32, LANES)) for arg in args]
        in_turn = [lane + side * LANES for lane in range(LANES) for side in range(2)]
        return builder.bitcast(emit_shuffle(builder, counts[0], counts[1], in_turn), DOUBLES)

    return VECTOR(VECTOR, VECTOR), emit
