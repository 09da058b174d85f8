"""Robust standard errors of one fit of a batch, from a second pass over its rows.

With z a row of `[1, X - shift]`, w its weight, r its residual and `a = sums⁻¹ z`,

    leverage = w * z @ a        variance = sum((w * r)**2 / (1 - leverage)**power * a**2)

Here the lanes hold rows, so the fit's factor is copied to every lane.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import helper, inline
from fastreg._kernels.jit.lanes import any_lane, where
from fastreg._kernels.jit.numbers import (
    get,
    get_one,
    less_product,
    like,
    only,
    put,
    rounded,
)
from fastreg._kernels.jit.simd import LANES, muladd, splat, total
from fastreg._kernels.many.batch import COEF, COUNTS, UNSETTLED, Batch, entry
from fastreg._kernels.many.centring import centre
from fastreg._kernels.many.factor import Factor, solve_upper, whitened_square
from fastreg._kernels.many.least_squares import LeastSquares
from fastreg._kernels.many.rows import Panel, Rows, read
from fastreg._planning.tolerances import TEN_DIGITS
from fastreg._types import Array, Range

# The rows of `Sandwich.totals`, for each term: the robust variance, and for unit noise the variance
# that comes from all rows, and from those of leverage one.
ROBUST, WHOLE, UNSEEN = range(3)
LEGIBLE_SLACK = 1e-2  # one less the leverage, under which float64 leaves a score under ten digits


class Sandwich(NamedTuple):
    power: int
    corrects_dof: bool  # as HC1 does
    factor: Factor
    shift: Array  # of the one fit
    totals: Array  # at `3 * term` plus the names above


@helper
def make_robust(
    sandwich: Sandwich,
    method: LeastSquares,
    batch: Batch,
    lane: int,
    rows: Rows,
    problem: int,
    positions: Range,
    panel: Panel,
) -> None:
    """Replace a lane's classical standard errors."""
    y = len(batch.shift) - 1
    _prepare(sandwich, method.factor, batch.shift, lane)
    n = 0
    is_sound = True
    block = panel.block
    for start in range(positions[0], positions[1], block):
        count = min(block, positions[1] - start)
        n += read(rows, problem, start, count, panel)[0]
        centre(panel, count, sandwich.shift, False)
        for c in range(0, count, LANES):
            slack = _add_scores(sandwich, method.coef, lane, panel, c)
            is_sound &= not (method.legible > 0 and any_lane(slack < splat(LEGIBLE_SLACK)))

    dof = n - batch.answer[COUNTS, lane] - method.intercept
    correction = n / dof if sandwich.corrects_dof else 1.0
    for j in range(y):
        error = np.sqrt(correction * total(get(sandwich.totals, 3 * j + ROBUST)))
        unseen = total(get(sandwich.totals, 3 * j + UNSEEN))
        is_defined = unseen <= TEN_DIGITS * total(get(sandwich.totals, 3 * j + WHOLE))
        item = COEF + y - 1 + j
        is_given = not np.isnan(batch.answer[item, lane])
        batch.answer[item, lane] = error if is_defined and is_given else np.nan
    if dof > 0 and not is_sound:
        batch.answer[COUNTS, lane] = UNSETTLED


@inline
def _prepare(sandwich: Sandwich, f: Factor, shift: Array, lane: int) -> None:
    y = len(shift) - 1
    for at in range(entry(y, 0)):
        put(sandwich.factor.L, at, get_one(f.L, (at, lane)))
    for j in range(y):
        put(sandwich.factor.inverse, j, get_one(f.inverse, (j, lane)))
    for j in range(y + 1):
        sandwich.shift[j] = shift[j, lane]
    for at in range(len(sandwich.totals)):
        put(sandwich.totals, at, splat(0.0))


@inline
def _add_scores(sandwich: Sandwich, coef: Array, lane: int, panel: Panel, c: int) -> Any:
    """Add a vector of rows to the totals, and return one less their leverages."""
    y = len(sandwich.shift) - 1
    f = sandwich.factor
    residual = get(panel.Z, (y, c))
    for j in range(y):
        put(f.u, j, get(panel.Z, (j, c)))
        residual = less_product(residual, get(f.u, j), get_one(coef, (j, lane)))
    weight = get(panel.weights, (0, c))
    slack = rounded(less_product(like(coef, 1.0), like(coef, weight), whitened_square(f, 0, y)))
    is_alone = slack <= splat(TEN_DIGITS)
    score = weight * rounded(residual)
    square = score * score
    for _ in range(sandwich.power):
        square = square / slack
    square = only(~is_alone, square)

    for j in range(y):
        put(f.u, j, get(f.u, j) * get(f.inverse, j))
    solve_upper(f.L, f.u, y)
    for j in range(1, y):  # the intercept is the fit where X is zero
        put(f.u, 0, less_product(get(f.u, 0), get(f.u, j), like(coef, sandwich.shift[j])))
    for j in range(y):
        effect = rounded(get(f.u, j)) * rounded(get(f.u, j))
        _add(sandwich.totals, 3 * j + ROBUST, square, effect)
        _add(sandwich.totals, 3 * j + WHOLE, weight, effect)
        _add(sandwich.totals, 3 * j + UNSEEN, where(is_alone, weight, splat(0.0)), effect)
    return slack


@inline
def _add(totals: Array, at: int, a: Any, b: Any) -> None:
    put(totals, at, muladd(a, b, get(totals, at)))
