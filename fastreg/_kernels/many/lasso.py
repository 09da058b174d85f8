"""An L1 penalty or bounds for each lane in turn, by the compiled core's active-set method."""

from typing import Any, NamedTuple

from fastreg._kernels.jit.compile import as_helper, helper, implements, inline
from fastreg._kernels.jit.lanes import magnitude, ones_where, where
from fastreg._kernels.jit.numbers import (
    get,
    less_product,
    like,
    plus_product,
    put,
    reciprocal,
    rounded,
)
from fastreg._kernels.jit.simd import LANES, splat
from fastreg._kernels.many.batch import (
    COEF,
    COUNTS,
    INTERCEPT,
    UNKNOWN,
    UNSETTLED,
    Batch,
    entry,
    solve,
)
from fastreg._kernels.many.quality import write_quality
from fastreg._kernels.small import lasso, moments
from fastreg._kernels.small.moments import LOWER_BOUND, UPPER_BOUND
from fastreg._kernels.small.workspace import CENTRE
from fastreg._planning.tolerances import FAR_SHIFT
from fastreg._types import Array

_finish = as_helper(moments.finish)
_path = as_helper(lasso.path)


class Lasso(NamedTuple):
    intercept: bool
    legible: float  # as in `LeastSquares`
    columns: Array  # the penalty weights and bounds, as `moments.finish` takes them
    covariances: Array  # of each lane, by `entry`, with the means in the first column
    terms: Array  # numbers: a vector with an item for each term
    work: Array  # the core's workspace
    coefs: Array  # the core's answer, as a path of one penalty
    figures: Array


@implements(solve, Lasso)
def _solve(method: Lasso, sums: Array, batch: Batch) -> None:
    y = len(batch.shift) - 1
    put(batch.answer, COUNTS, ones_where(_centre(method, sums, batch.shift)))
    for lane in range(LANES):
        is_ready = batch.wanted[0, lane] > 0 and batch.answer[COUNTS, lane] > 0
        batch.answer[COUNTS, lane] = is_ready and _solve_lane(method, batch.answer, y - 1, lane)
    residual, size = _residual_squares(method, sums, batch.answer, y)
    is_sound = write_quality(sums, y, residual, size, method.legible, batch.answer)
    is_sound = is_sound & (splat(0.0) < get(batch.answer, COUNTS))
    put(batch.answer, COUNTS, where(is_sound, splat(UNKNOWN), splat(UNSETTLED)))


@inline
def _residual_squares(method: Lasso, sums: Array, answer: Array, y: int) -> tuple[Any, Any]:
    """`v @ sums @ v` for `v = [offset, coef, -1]`, and the size of its terms."""
    v = method.terms
    put(v, y, like(v, -1.0))
    left = get(sums, entry(y, 0))
    for j in range(1, y):
        put(v, j, like(v, get(answer, COEF + j - 1)))
        left = less_product(left, get(v, j), get(sums, entry(j, 0)))
    put(v, 0, left * reciprocal(get(sums, 0)) * like(v, 1.0 * method.intercept))
    squares = like(v, 0.0)
    size = splat(0.0)
    for j in range(y + 1):
        own = get(v, j) * get(sums, entry(j, j))
        others = like(v, 0.0)
        for k in range(j):
            others = plus_product(others, get(v, k), get(sums, entry(j, k)))
        squares = plus_product(squares, get(v, j), own + others + others)
        size = size + rounded(get(v, j)) * rounded(own)
    return rounded(squares), size


@inline
def _centre(method: Lasso, sums: Array, shift: Array) -> Any:
    """Fill the covariances. Return where the shift was near enough to keep their digits."""
    share = reciprocal(get(sums, 0))
    far = splat(1 / FAR_SHIFT if method.legible else 0.0)
    is_near = splat(0.0) <= far
    for j in range(1, len(shift)):
        mean = get(sums, entry(j, 0)) * share * like(sums, 1.0 * method.intercept)
        put(method.covariances, entry(j, 0), rounded(mean + like(sums, get(shift, j))))
        for k in range(1, j + 1):
            centred = less_product(get(sums, entry(j, k)), mean, get(sums, entry(k, 0)))
            put(method.covariances, entry(j, k), rounded(centred * share))
        variance = magnitude(get(method.covariances, entry(j, j)))
        is_near = is_near & (far * rounded(mean) * rounded(mean) <= variance)
    return is_near


@helper
def _solve_lane(method: Lasso, answer: Array, p: int, lane: int) -> bool:
    """Give the core a lane's covariances, as sums of weight one about their mean."""
    work = method.work
    for j in range(p + 1):
        work[CENTRE, j] = method.covariances[entry(j + 1, 0), lane]
        work[p + 1, j] = 0.0
        for k in range(j + 1):
            work[j, k] = method.covariances[entry(j + 1, k + 1), lane]
    work[p + 1, p + 1] = 1.0
    if work[p, p] == 0 and _allows_zero(method.columns):  # the core declines a constant y
        for item in range(COEF, len(answer)):
            answer[item, lane] = 0.0
        answer[INTERCEPT, lane] = work[CENTRE, p]
        return True
    if not _finish(work, p, method.intercept, False, method.columns):
        return False
    if not _path(work, p + 1, lasso.WITH_GAPS, method.coefs, method.figures):
        return False
    for j in range(p):
        answer[COEF + j, lane] = method.coefs[0, j]
    answer[INTERCEPT, lane] = method.figures[lasso.INTERCEPT, 0]
    return True


@inline
def _allows_zero(columns: Array) -> bool:
    allows = True
    for j in range(columns.shape[1]):
        allows &= columns[LOWER_BOUND, j] <= 0 <= columns[UPPER_BOUND, j]
    return allows
