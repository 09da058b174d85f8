"""What every method reports of its fits, in every lane at once."""

from typing import Any

from fastreg._kernels.jit.compile import inline
from fastreg._kernels.jit.lanes import equal, magnitude, ones_where, where
from fastreg._kernels.jit.numbers import get, less_product, only, put, reciprocal, rounded
from fastreg._kernels.jit.simd import splat
from fastreg._kernels.many.batch import LOSS, R2, entry
from fastreg._planning.tolerances import EPS, LARGEST_SQUARE, SMALLEST_SQUARE
from fastreg._types import Array


@inline
def write_quality(
    sums: Array, y: int, residual: Any, size: Any, legible: float, answer: Array
) -> Any:
    """The loss and R², from residual squares whose terms have this size. Say where they hold."""
    is_legible = splat(legible) * size <= magnitude(residual)
    residual = only(splat(0.0) < residual, residual)
    r2, has_score = _score(sums, y, residual, legible)
    put(answer, LOSS, residual / rounded(get(sums, 0)))
    put(answer, R2, r2)
    return is_legible & has_score & _is_in_range(sums, y, size)


@inline
def _score(sums: Array, y: int, residual: Any, legible: float) -> tuple[Any, Any]:
    """R² as in `Fit.score`, from the residual squares, and where it has kept its digits."""
    squares = get(sums, entry(y, y))
    first = get(sums, entry(y, 0))
    about_mean = rounded(less_product(squares, first * reciprocal(get(sums, 0)), first))
    is_legible = splat(legible) * rounded(squares) <= magnitude(about_mean)
    rounding = splat((32 * EPS) ** 2) * rounded(squares)
    unexplained = where(
        rounding < about_mean, residual / about_mean, ones_where(rounding < residual)
    )
    return splat(1.0) - unexplained, is_legible


@inline
def _is_in_range(sums: Array, y: int, size: Any) -> Any:
    """Where no square has left the range of float64. `size` is zero if a constant fits y."""
    squares = rounded(get(sums, entry(y, y)))
    is_constant = equal(size + magnitude(rounded(get(sums, entry(y, 0)))), splat(0.0))
    is_within = (splat(SMALLEST_SQUARE) < squares) & (size < splat(LARGEST_SQUARE))
    return (is_constant | is_within) & (splat(SMALLEST_SQUARE**0.5) < rounded(get(sums, 0)))
