"""The exponential and the logarithm of each lane, to about one unit in the last place.

LLVM would call the C library once for each lane. These split off a power of two, and sum a series.
"""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from fastreg._kernels.jit.compile import inline
from fastreg._kernels.jit.lanes import where
from fastreg._kernels.jit.simd import (
    DOUBLES,
    I64,
    LANES,
    VECTOR,
    clamp,
    emit_call,
    llvm_suffix,
    muladd,
    splat,
)

INTEGERS = ir.VectorType(I64, LANES)
MANTISSA_BITS = 52
BIAS = 1023
# Added to a small float, this rounds it to a whole number, which then lies in the lowest bits.
ROUNDER = 1.5 * 2.0**MANTISSA_BITS
# log(2) in two parts. The first has so few bits that its product with an exponent is exact.
LOG2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)
LOG2_LOW = -4.2009150726810846e-11
LARGEST_EXPONENT = 708.0  # within it, the exponential is a normal float


def _polynomial(coefficients: list[float]) -> Any:
    """With these coefficients, from the constant up. Two chains hide the latency of one."""

    def define(typer: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def multiply_add(*operands: Any) -> Any:
                return emit_call(
                    builder, f"llvm.fmuladd.{llvm_suffix(DOUBLES)}", DOUBLES, *operands
                )

            (x,) = args
            square = builder.fmul(x, x)
            chains = []
            for own in (coefficients[0::2], coefficients[1::2]):
                value = DOUBLES([own[-1]] * LANES)
                for coefficient in own[-2::-1]:
                    value = multiply_add(value, square, DOUBLES([coefficient] * LANES))
                chains.append(value)
            return multiply_add(chains[1], x, chains[0])

        return VECTOR(VECTOR), emit

    return intrinsic(define)


_exp_series = _polynomial([1 / math.factorial(power + 1) for power in range(13)])  # expm1(x) / x
_atanh_series = _polynomial([1 / (2 * power + 3) for power in range(10)])  # (atanh(s) - s) / s**3


@intrinsic
def _two_to_the(typer: Any, rounded: Any) -> Any:
    """`2**k`, given `k + ROUNDER`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exponent = builder.add(builder.bitcast(args[0], INTEGERS), INTEGERS([BIAS] * LANES))
        return builder.bitcast(builder.shl(exponent, INTEGERS([MANTISSA_BITS] * LANES)), DOUBLES)

    return VECTOR(VECTOR), emit


@intrinsic
def _exponent_of(typer: Any, positive: Any) -> Any:
    """`floor(log2(positive))`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], INTEGERS), INTEGERS([MANTISSA_BITS] * LANES))
        low_bits = builder.bitcast(DOUBLES([ROUNDER] * LANES), INTEGERS)
        as_float = builder.bitcast(builder.or_(biased, low_bits), DOUBLES)
        return builder.fsub(as_float, DOUBLES([ROUNDER + BIAS] * LANES))

    return VECTOR(VECTOR), emit


@inline
def exp(x: Any) -> Any:
    """`2**k * exp(r)`, where `x = k * log(2) + r`. Past ±708 it stays at its value there."""
    x = clamp(x, splat(-LARGEST_EXPONENT), splat(LARGEST_EXPONENT))
    rounded = muladd(x, splat(1 / math.log(2)), splat(ROUNDER))
    k = rounded - splat(ROUNDER)
    r = muladd(k, splat(-LOG2_LOW), muladd(k, splat(-LOG2_HIGH), x))
    return muladd(r, _exp_series(r), splat(1.0)) * _two_to_the(rounded)


@inline
def _log1p_near_zero(u: Any) -> Any:
    """`2 * atanh(u / (2 + u))`, for `1 + u` within a factor of sqrt(2) of one."""
    s = u / (splat(2.0) + u)
    square = s * s
    return (s + s) * muladd(square, _atanh_series(square), splat(1.0))


@inline
def log_of_sum(a: Any, b: Any) -> Any:
    """`log(a + b)`, where a is zero or one. With a = 1 it keeps the digits of a tiny b.

    The sum must be a normal float under 2**1022.
    """
    k = _exponent_of((a + b) * splat(math.sqrt(2)))
    scale = _two_to_the(splat(ROUNDER) - k)
    near = _log1p_near_zero(muladd(b, scale, muladd(a, scale, splat(-1.0))))
    return muladd(k, splat(LOG2_HIGH), muladd(k, splat(LOG2_LOW), near))


@inline
def x_log_x(x: Any) -> Any:
    """It is zero at zero."""
    return x * log_of_sum(splat(0.0), where(splat(1e-300) < x, x, splat(1.0)))
