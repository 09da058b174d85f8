"""The two sums behind leave-one-out ridge: each row's leverage and fitted value at each penalty.

`_solvers/direct/spectral.py` gives the basis in which they take this form.
"""

import numpy as np

from fastreg._kernels.jit.aligned import round_up
from fastreg._kernels.jit.compile import kernel
from fastreg._kernels.jit.simd import LANES, load, muladd, splat, store
from fastreg._kernels.linalg.pack import PAD
from fastreg._types import Array


@kernel
def spectral_sums(
    Z: Array, c: Array, a: Array, b: Array, penalties: Array, factors: Array
) -> tuple[Array, Array]:
    """`sum(Z[k, i]**2 / d)` and `sum(Z[k, i] * c[k] / d)` over k, each of shape (rows, penalties).

    Here `d = a[k] + b[k] * penalties[l] * factors[i]`.
    """
    rank = len(c)
    count = len(penalties)
    squares = np.empty((len(factors), count))
    products = np.empty((len(factors), count))
    inverse = np.zeros((rank, round_up(count, PAD)))
    factor = np.nan
    for i in range(len(factors)):
        if factors[i] != factor:  # with equal weights the divisions are done once
            factor = factors[i]
            for k in range(rank):
                base = a[k]
                growth = b[k] * factor
                for at in range(count):
                    inverse[k, at] = 1 / (base + growth * penalties[at])
        for at in range(0, count, PAD):
            # Two vectors of penalties at a time, with the sums of squares and of products of each.
            s0 = s1 = t0 = t1 = splat(0.0)
            for k in range(rank):
                near = load(inverse, (k, at), LANES)
                far = load(inverse, (k, at + LANES), LANES)
                square = splat(Z[k, i] * Z[k, i])
                product = splat(Z[k, i] * c[k])
                s0 = muladd(square, near, s0)
                s1 = muladd(square, far, s1)
                t0 = muladd(product, near, t0)
                t1 = muladd(product, far, t1)
            store(squares, (i, at), count - at, s0)
            store(squares, (i, at + LANES), count - at - LANES, s1)
            store(products, (i, at), count - at, t0)
            store(products, (i, at + LANES), count - at - LANES, t1)
    return squares, products
