"""Vectors in float64 or in double-double, so that one kernel compiles for either precision.

A *number* is a `simd` vector, or a pair of them whose exact sum has about 32 digits. The dtype of
the array that it comes from decides which. Pairs are stored as complex128, with the high part as
the real one. That only pairs the floats: no complex arithmetic is done on them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from fastreg._kernels.jit.compile import INLINED, inline
from fastreg._kernels.jit.lanes import MASK
from fastreg._kernels.jit.simd import (
    DOUBLES,
    I64,
    LANES,
    VECTOR,
    emit_address,
    emit_shuffle,
    emit_splat,
    fma,
    muladd,
    splat,
)
from fastreg._kernels.precise_gradient import two_sum

PLAIN, PRECISE = np.dtype(np.float64), np.dtype(np.complex128)
Number = Any
_TWO_VECTORS = ir.ArrayType(DOUBLES, 2)


class _PairType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"fastreg.pair{LANES}")


@register_model(_PairType)
class _PairModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _TWO_VECTORS)


PAIR = _PairType()


def _kind_in(array: Any) -> Any:
    return PAIR if isinstance(array.dtype, types.Complex) else VECTOR


def by_precision(plain: Callable[..., Any], precise: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels, whose body follows its first argument: a number, or an array."""

    def generic(*args: Any) -> Any:
        raise NotImplementedError("Only kernels can call this.")

    def choose(*args: Any) -> Any:
        kind = _kind_in(args[0]) if isinstance(args[0], types.Array) else args[0]
        return precise if kind == PAIR else plain

    overload(generic, jit_options=INLINED, strict=False)(choose)
    return generic


# Storage. An index is a pair (row, column), or the row alone where a row is one vector long.


def _emit_parts(builder: Any, number: Any) -> list[Any]:
    return [number] if number.type == DOUBLES else list(cgutils.unpack_tuple(builder, number))


def _emit_number(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.pack_array(builder, parts)


def _emit_pointer(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """A pointer to the floats of `count` items of the array `args[0]`, from the index `args[1]`."""
    kind = signature.args[0]
    index = [args[1], I64(0)] if args[1].type == I64 else cgutils.unpack_tuple(builder, args[1])
    address = emit_address(context, builder, kind, args[0], list(index), I64(count))
    if args[1].type == I64:  # the same address, from a stride that the compiler knows
        data = context.make_array(kind)(context, builder, args[0]).data
        address = builder.gep(data, [builder.mul(args[1], I64(LANES))])
    floats = ir.VectorType(ir.DoubleType(), count * kind.dtype.bitwidth // 64)
    return builder.bitcast(address, floats.as_pointer()), floats


def _index_type(index: Any) -> Any:
    return types.intp if isinstance(index, types.Integer) else types.UniTuple(types.intp, 2)


def _reader(count: int) -> Any:
    def define(typer: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer, floats = _emit_pointer(context, builder, signature, args, count)
            stored = builder.load(pointer, align=1, typ=floats)
            width = floats.count // count
            picks = [[i % count * width + part for i in range(LANES)] for part in range(width)]
            return _emit_number(builder, [emit_shuffle(builder, stored, stored, p) for p in picks])

        return _kind_in(array)(array, _index_type(index)), emit

    return intrinsic(define)


def _writer(count: int) -> Any:
    def define(typer: Any, array: Any, index: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            pointer, _ = _emit_pointer(context, builder, signature, args, count)
            parts = _emit_parts(builder, args[2])
            picks = [part * LANES + i for i in range(count) for part in range(len(parts))]
            builder.store(emit_shuffle(builder, parts[0], parts[-1], picks), pointer, align=1)

        return types.void(array, _index_type(index), _kind_in(array)), emit

    return intrinsic(define)


get = _reader(LANES)  # the items from an index on
get_one = _reader(1)  # one item, in every lane
put = _writer(LANES)
put_one = _writer(1)  # the first lane alone


@intrinsic
def like(typer: Any, array: Any, value: Any) -> Any:
    """A float or a vector as a number of the kind that this array holds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        high = args[1] if value == VECTOR else emit_splat(builder, args[1])
        return _emit_number(builder, [high] + [DOUBLES(None)] * (_kind_in(array) == PAIR))

    return _kind_in(array)(array, VECTOR if value == VECTOR else types.float64), emit


@intrinsic
def rounded(typer: Any, number: Any) -> Any:
    """The nearest vector of float64."""
    return VECTOR(number), lambda context, builder, _, args: _emit_parts(builder, args[0])[0]


@intrinsic
def only(typer: Any, mask: Any, number: Any) -> Any:
    """The number in the lanes of the mask, and zero in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = _emit_parts(builder, args[1])
        return _emit_number(builder, [builder.select(args[0], p, DOUBLES(None)) for p in parts])

    return number(MASK, number), emit


# Arithmetic on pairs. Each result errs by about 1e-32 of its operands.


@intrinsic
def _low(typer: Any, number: Any) -> Any:
    return VECTOR(PAIR), lambda context, builder, _, args: builder.extract_value(args[0], 1)


@intrinsic
def _as_pair(typer: Any, parts: Any) -> Any:
    return PAIR(parts), lambda context, builder, _, args: args[0]


def _add(a: Number, b: Number) -> Number:
    high, error = two_sum(rounded(a), rounded(b))
    return _as_pair(two_sum(high, error + (_low(a) + _low(b))))


def _subtract(a: Number, b: Number) -> Number:
    return a + _as_pair((-rounded(b), -_low(b)))


def _multiply(a: Number, b: Number) -> Number:
    product = rounded(a) * rounded(b)
    error = fma(rounded(a), rounded(b), -product)
    error = fma(rounded(a), _low(b), fma(_low(a), rounded(b), error))
    high = product + error
    return _as_pair((high, error - (high - product)))


def _reciprocal(a: Number) -> Number:
    """One step of Newton's method from the reciprocal in float64."""
    guess = splat(1.0) / rounded(a)
    left = fma(-guess, _low(a), fma(-guess, rounded(a), splat(1.0)))
    return _as_pair(two_sum(guess, guess * left))


def _define_on_pairs(function: Any, body: Callable[..., Any]) -> None:
    choose = lambda a, b: body if a == b == PAIR else None  # noqa: E731
    overload(function, jit_options=INLINED, strict=False)(choose)


_define_on_pairs(operator.add, _add)
_define_on_pairs(operator.sub, _subtract)
_define_on_pairs(operator.mul, _multiply)

reciprocal = by_precision(lambda a: splat(1.0) / a, _reciprocal)
plus_product = by_precision(lambda c, a, b: muladd(a, b, c), lambda c, a, b: c + a * b)
less_product = by_precision(lambda c, a, b: muladd(-a, b, c), lambda c, a, b: c - a * b)


# Sums across the lanes, by Sklansky's method: in each block, one half adds the other half's total.


def _other_half(half: int, forwards: bool) -> Any:
    """That total in the lanes that add it, and zero in the others."""
    edge = half - 1 if forwards else half
    takes = [half < LANES and bool(lane & half) == forwards for lane in range(LANES)]
    sources = [at - at % (2 * half) + edge if takes[at] else LANES for at in range(LANES)]

    def define(typer: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            parts = _emit_parts(builder, args[0])
            moved = [emit_shuffle(builder, part, DOUBLES(None), sources) for part in parts]
            return _emit_number(builder, moved)

        return number(number), emit

    return intrinsic(define)


_lower_1, _lower_2, _lower_4 = (_other_half(half, True) for half in (1, 2, 4))
_upper_1, _upper_2, _upper_4 = (_other_half(half, False) for half in (1, 2, 4))


@inline
def prefix_sums(number: Number) -> Number:
    """In each lane, the sum of that lane and those before it."""
    number = number + _lower_1(number)
    number = number + _lower_2(number)
    return number + _lower_4(number) if LANES > 4 else number


@inline
def suffix_sums(number: Number) -> Number:
    """In each lane, the sum of that lane and those after it."""
    number = number + _upper_1(number)
    number = number + _upper_2(number)
    return number + _upper_4(number) if LANES > 4 else number
