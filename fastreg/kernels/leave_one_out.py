"""The two sums behind leave-one-out ridge, for each row and penalty."""

import numpy as np

from .._types import Array
from .compile import kernel
from .pack import PAD, round_up
from .simd import LANES, load, muladd, splat, store


@kernel
def spectral_sums(
    Z: Array, c: Array, a: Array, b: Array, penalties: Array, factors: Array
) -> tuple[Array, Array]:
    """`sum(Z[k, i]**2 / d)` and `sum(Z[k, i] * c[k] / d)` over k, each of shape (rows, penalties).

    Here `d = a[k] + b[k] * penalties[l] * factors[i]`.
    """
    rank, count = len(c), len(penalties)
    squares, products = np.empty((len(factors), count)), np.empty((len(factors), count))
    inverse, factor = np.zeros((rank, round_up(count, PAD))), np.nan
    for i in range(len(factors)):
        if factors[i] != factor:  # with equal weights the divisions are done once
            factor = factors[i]
            for k in range(rank):
                base, growth = a[k], b[k] * factor
                for at in range(count):
                    inverse[k, at] = 1 / (base + growth * penalties[at])
        for at in range(0, count, PAD):
            s0 = s1 = t0 = t1 = splat(0.0)
            for k in range(rank):
                near, far = load(inverse, (k, at), LANES), load(inverse, (k, at + LANES), LANES)
                square, product = splat(Z[k, i] * Z[k, i]), splat(Z[k, i] * c[k])
                s0, s1 = muladd(square, near, s0), muladd(square, far, s1)
                t0, t1 = muladd(product, near, t0), muladd(product, far, t1)
            store(squares, (i, at), count - at, s0)
            store(squares, (i, at + LANES), count - at - LANES, s1)
            store(products, (i, at), count - at, t0)
            store(products, (i, at + LANES), count - at - LANES, t1)
    return squares, products
