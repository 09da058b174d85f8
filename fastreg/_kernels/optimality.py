"""The optimality test: the Karush-Kuhn-Tucker (KKT) conditions, and the duality gap.

As in `penalty`, `correlation` is minus half the gradient of the loss. Every solver with an L1
penalty or bounds judges a column by `violation`.
"""

from typing import TypeVar

import numpy as np

from fastreg._kernels.jit.compile import as_helper, inline, kernel
from fastreg._kernels.jit.simd import LANES, clamp, load, splat, total
from fastreg._kernels.penalty import Penalty, clip, cost, soft_threshold
from fastreg._planning.tolerances import EPS, PROVEN_GAP, TIE, TOL_FLOOR
from fastreg._types import Array

Size = TypeVar("Size", float, Array)
LATE_STOP = 8  # stopping is tested at least each time the count has grown by this part of itself
FACTOR_MARGIN = 1.01  # covers the error of a solve with a factor


@inline
def kkt_residual(penalty: Penalty, j: int, coef: float, correlation: float) -> float:
    """Minus half the smallest subgradient of the objective: zero exactly at the optimum."""
    smooth = correlation - penalty.l2 * penalty.l2_weights[j] * coef
    threshold = penalty.l1 * penalty.l1_weights[j] / 2
    net = smooth - threshold if coef > 0 else smooth + threshold
    net = soft_threshold(smooth, threshold) if coef == 0 else net
    blocked = coef >= penalty.high[j] if net > 0 else coef <= penalty.low[j]
    return 0.0 if blocked else net


@inline
def is_inactive(penalty: Penalty, j: int, coef: float, correlation: float) -> bool:
    """Whether a coefficient is zero and held there by its threshold: the usual, quick case."""
    return (coef == 0) & (2 * abs(correlation) <= penalty.l1 * penalty.l1_weights[j])


@inline
def allowance(penalty: Penalty, j: int, error: float, slack: float) -> float:
    """The KKT residual that counts as zero: the correlation's `error`, plus a share of l1 / 2."""
    return error + slack * penalty.l1 * penalty.l1_weights[j] / 2


@inline
def violation(
    penalty: Penalty, j: int, coef: float, correlation: float, error: float, slack: float
) -> float:
    """How far a column's KKT residual exceeds its allowance. It is optimal unless this is > 0."""
    return abs(kkt_residual(penalty, j, coef, correlation)) - allowance(penalty, j, error, slack)


@kernel
def violations(
    penalty: Penalty, coef: Array, correlation: Array, sd: Array, errors: Array, slack: float
) -> Array:
    """The `violation` of each column. A constant column has none."""
    out = np.zeros(len(coef))
    for j in range(len(coef)):
        if sd[j]:
            out[j] = violation(penalty, j, coef[j], correlation[j], errors[j], slack)
    return out


@kernel
def allowances(penalty: Penalty, errors: Array, slack: float) -> Array:
    """The `allowance` of each column."""
    out = np.empty(len(errors))
    for j in range(len(errors)):
        out[j] = allowance(penalty, j, errors[j], slack)
    return out


@kernel
def kkt_residuals(penalty: Penalty, coef: Array, correlation: Array, sd: Array) -> Array:
    """The `kkt_residual` of each column. A constant column has none."""
    out = np.zeros(len(coef))
    for j in range(len(coef)):
        if sd[j]:
            out[j] = kkt_residual(penalty, j, coef[j], correlation[j])
    return out


@inline
def scaled_size(coef: Array, sd: Array) -> float:
    """`abs(coef) @ sd`"""
    sizes = splat(0.0)
    for j in range(0, len(coef), LANES):
        size = load(coef, j, len(coef) - j) * load(sd, j, len(coef) - j)
        sizes = sizes + clamp(size, -size, splat(np.inf))
    return total(sizes)


@inline
def rounding_error(coef: Array, sd: Array, y_sd: float) -> float:
    """Times a column's standard deviation, the rounding error of its correlation."""
    return 8 * EPS * (y_sd + scaled_size(coef, sd))


@kernel
def gradient_error(coef: Array, sd: Array, y_sd: float) -> float:
    """`rounding_error`, for callers in Python."""
    return rounding_error(coef, sd, y_sd)


@inline
def _conjugate_gap(penalty: Penalty, j: int, coef: float, slope: float) -> float:
    """How far `slope * b - cost(b)` can rise above its value at `coef`."""
    excess = soft_threshold(slope, penalty.l1 * penalty.l1_weights[j])
    best = clip(penalty, j, excess / (2 * penalty.l2 * penalty.l2_weights[j]) if excess else 0.0)
    if abs(best) == np.inf:
        return np.inf
    return slope * (best - coef) - cost(penalty, j, best) + cost(penalty, j, coef)


@kernel
def duality_gap(
    penalty: Penalty, coef: Array, correlation: Array, loss: float, sd: Array, error: float
) -> float:
    """A bound on the objective minus its optimum, from the residual as a dual point.

    The loss is convex, so scaling the residual by any s gives, for every other point b,

        objective(coef) - objective(b) <= (1 - s)**2 * loss + sum over columns j of
            max over t of [2 s correlation[j] * (t - coef[j]) - cost(j, t) + cost(j, coef[j])]

    Two values of s are tried: one, and the largest that keeps every correlation in its threshold.
    An unpenalised column counts as settled once its correlation is within `error * sd`.
    The bound takes the correlations as exact; `gap_error` is what their rounding adds to it.
    """
    shrink = 1.0
    for j in range(len(coef)):
        threshold = penalty.l1 * penalty.l1_weights[j] / 2
        size = abs(correlation[j])
        stop = penalty.high[j] if correlation[j] > 0 else penalty.low[j]
        if shrink * size > threshold > 0 and sd[j] and coef[j] != stop:
            shrink = threshold / size * (1 - 4 * EPS)
    plain = 0.0
    shrunk = (1 - shrink) ** 2 * loss
    for j in range(len(coef)):
        if is_inactive(penalty, j, coef[j], correlation[j]):
            continue
        free = penalty.l1 * penalty.l1_weights[j] + penalty.l2 * penalty.l2_weights[j] == 0
        settled = not sd[j] or (free and abs(correlation[j]) <= error * sd[j])
        slope = 0.0 if settled else 2 * correlation[j]
        plain += _conjugate_gap(penalty, j, coef[j], slope)
        shrunk += _conjugate_gap(penalty, j, coef[j], shrink * slope)
    gap = shrunk if shrunk < plain else plain
    return gap if gap > 0 else 0.0


duality_gap_within_kernels = as_helper(duality_gap)


@inline
def gap_error(scaled_size: Size, y_sd: float) -> Size:
    """What rounding can hide from a gap: `2 * abs(coef) @ error of the correlations`, and more.

    It matters when large coefficients cancel, as they do at a tiny penalty on similar columns.
    """
    return 16 * EPS * (y_sd + scaled_size) ** 2


@inline
def hidden_gap(objective: float, scaled_size: float, y_sd: float) -> float:
    """That, and the rounding of the objective itself."""
    return gap_error(scaled_size, y_sd) + 16 * EPS * objective


@inline
def curvature_gap(decrement: float, error: float, smallest: float) -> float:
    """The bound `g @ H⁻¹ @ g`, from its computed value and the `rounding_error` of g.

    `smallest` is the least singular value of the scaled factor of H.
    """
    return (np.sqrt(FACTOR_MARGIN * abs(decrement)) + error / smallest) ** 2


@inline
def allowed_gap(tol: float, objective: float, yy: float) -> float:
    """What `tol` allows. The second term lets a perfect fit converge."""
    return tol * (objective + TOL_FLOOR * yy)


@inline
def steps_between_tests(done: int, steps_per_test: int) -> int:
    """Cheap steps run in groups. One test costs as much as `steps_per_test` of them."""
    return max(done // LATE_STOP, max(min(steps_per_test, done), 1))


@inline
def is_proven_tie(curvature: float, l1: float, l2: float, gap: float, objective: float) -> bool:
    """Tied columns leave the lasso many answers. Any will do, if its gap proves it."""
    return (curvature < TIE) & (l1 > 0) & (l2 == 0) & (gap <= PROVEN_GAP * objective)
