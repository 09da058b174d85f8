"""The two updates of preconditioned conjugate gradients, for a positive definite system A.

With x the solution, r its residual, z its preconditioned form and d the direction, a step is

    d = z + (z @ r) / (that before) * d
    length = (d @ r) / (d @ A @ d)
    x += length * d
    r -= length * A @ d
"""

from fastreg._kernels.jit.compile import kernel
from fastreg._kernels.jit.simd import LANES, load, muladd, splat, total
from fastreg._kernels.linalg.storage import vector_dot
from fastreg._types import Array


@kernel
def turn(direction: Array, scaled: Array, residual: Array, before: float) -> float:
    """Update d, and return `z @ r`. `before` is the last such product, or zero at the start."""
    square = vector_dot(scaled, residual)
    keep = square / before if before else 0.0
    for j in range(len(direction)):
        direction[j] = scaled[j] + keep * direction[j]
    return square


@kernel
def advance(direction: Array, product: Array, residual: Array, solution: Array) -> float:
    """Update x and r, given `product = A @ d`, and return the length."""
    curvature = vector_dot(direction, product)
    length = vector_dot(direction, residual) / curvature if curvature > 0 else 0.0
    for j in range(len(residual)):
        solution[j] += length * direction[j]
        residual[j] -= length * product[j]
    return length


@kernel
def weighted_square(weights: Array, vector: Array) -> float:
    """`weights @ vector**2`, by which the callers decide when to stop."""
    sums = splat(0.0)
    for j in range(0, len(vector), LANES):
        left = len(vector) - j
        item = load(vector, j, left)
        sums = muladd(load(weights, j, left) * item, item, sums)
    return total(sums)
