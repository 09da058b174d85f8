"""The active-set method on a Gram matrix: exact solves with an L1 penalty or bounds.

A coefficient is *free* if it is neither zero nor at a bound. With the free ones F and their signs s
fixed, the objective is quadratic, and one Newton step reaches its minimum:

    (G[F, F] + l2) @ step = correlation[F] - l2 * coef[F] - l1 / 2 * s

An iteration first lets violators of the KKT conditions enter, by soft-thresholding. It then takes
that step, and drops each coefficient that reaches zero or a bound on the way. The Cholesky factor
of `G[F, F] + l2` follows the columns in and out, at O(|F|²) each.

A dependent column has a pivot of about zero, which is raised. Its step is then long, runs along the
dependence, and ends where some coefficient reaches zero and leaves.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._kernels.linalg.cholesky import delete, extend, solve, solve_lower, solve_upper
from fastreg._kernels.linalg.covariance import explained
from fastreg._kernels.linalg.storage import four_from, row_add, subtract_four
from fastreg._kernels.optimality import (
    allowance,
    duality_gap_within_kernels,
    is_inactive,
    kkt_residual,
    rounding_error,
    violation,
)
from fastreg._kernels.penalty import Penalty, coordinate_update, cost
from fastreg._planning.tolerances import EPS, EXACT_SLACK, SAFE_PIVOT, SMALLEST_PIVOT
from fastreg._types import Array

# What happened at one penalty. `curvature` is the least eigenvalue of the support, in scaled units.
REPORT = np.dtype(
    [
        ("outcome", np.intp),
        ("iterations", np.intp),
        ("support", np.intp),
        ("loss", float),
        ("gap", float),
        ("curvature", float),
    ]
)
OPTIMAL, EXHAUSTED, STALLED, RUNNING = range(4)  # the outcomes

# What outlasts a call.
STATE = np.dtype(
    [
        ("count", np.intp),  # of the columns in the factor
        ("l2", float),  # the penalty that the factor's diagonal holds
        ("shift", float),  # and any share of itself that was added to the diagonal
        ("lowest", float),  # the lowest objective at this penalty
        ("idle", np.intp),  # the iterations since it fell
    ]
)

WORK = 1e9  # multiplications before Python gets a turn
PATIENCE = 8  # idle iterations before rounding is blamed
RAISED = 1e-6  # of a column's standard deviation: a diagonal of the factor that shows dependence
FIRST_SHIFT = 2 * SMALLEST_PIVOT
# A large factor is kept while its L2 penalty is this near the true one, as steps cost far less.
LARGE_FACTOR, NEAR_L2 = 160, 0.125

# The rows of the scratch array. By position in the factor: a step after its forward and its back
# substitution, the slopes too small to follow, and the rotations that remove a column.
HALF_STEP, STEP, NEGLIGIBLE, COSINES, SINES = range(5)
# By column: what a step should cancel, and the state at the penalty before.
RESIDUAL, COEF_BEFORE, CORRELATION_BEFORE, SCRATCH_ROWS = range(5, 9)


class ActiveSet(NamedTuple):
    gram: Array
    xy: Array
    sd: Array
    y_sd: float
    coef: Array
    correlation: Array  # xy - gram @ coef
    L: Array  # the Cholesky factor
    members: Array  # the columns in the factor, in its order
    is_member: Array
    state: np.void  # a `STATE`
    candidates: Array  # scratch for lists of columns
    scratch: Array


class Limits(NamedTuple):
    max_iter: int  # at each penalty
    max_features: int  # a support this large ends the path
    with_gaps: bool = True  # if not, the reports' gaps are infinite


@inline
def _is_free(penalty: Penalty, j: int, coef: float) -> bool:
    return coef != 0 and penalty.low[j] < coef < penalty.high[j]


@inline
def _slack(s: ActiveSet) -> float:
    """Near ties can trade places for ever, so the slack grows while nothing is gained, to 2e-7."""
    idle = s.state["idle"]
    return EXACT_SLACK * (1 + 2 * idle * idle * idle)


@inline
def _allowance(s: ActiveSet, penalty: Penalty, j: int, error: float) -> float:
    return allowance(penalty, j, error * s.sd[j], _slack(s))


@inline
def _factor_serves(s: ActiveSet, factored_l2: float, l2: float) -> bool:
    if s.state["count"] > LARGE_FACTOR:
        return abs(factored_l2 - l2) <= NEAR_L2 * factored_l2
    return factored_l2 == l2


@helper
def subtract_product(s: ActiveSet, vector: Array) -> int:
    """`correlation -= gram @ vector`. List the vector's non-zeros as candidates, and count them."""
    support = s.candidates
    count = 0
    for j in range(len(s.coef)):
        support[count] = j
        count += vector[j] != 0
    for a in range(0, count, 4):
        at = four_from(a, count)
        four = support[at[0]], support[at[1]], support[at[2]], support[at[3]]
        subtract_four(s.gram, four, vector, count - a, len(s.coef), s.correlation)
    return count


@helper
def refresh(s: ActiveSet, penalty: Penalty) -> float:
    """Recompute the correlations, and return the objective less the loss of the empty model."""
    for j in range(len(s.coef)):
        s.correlation[j] = s.xy[j]
    count = subtract_product(s, s.coef)
    objective = 0.0
    for a in range(count):
        j = s.candidates[a]
        objective += cost(penalty, j, s.coef[j]) - explained(s.coef[j], s.xy[j], s.correlation[j])
    return objective


@inline
def _list_violators(s: ActiveSet, penalty: Penalty, error: float) -> tuple[int, bool]:
    """List those outside the factor as candidates. Return their count, and if any are inside."""
    count = 0
    any_inside = False
    slack = _slack(s)
    for j in range(len(s.coef)):
        if is_inactive(penalty, j, s.coef[j], s.correlation[j]):
            continue
        excess = violation(penalty, j, s.coef[j], s.correlation[j], error * s.sd[j], slack)
        if excess > 0 and s.sd[j]:
            any_inside |= s.is_member[j]
            s.candidates[count] = j
            count += not s.is_member[j]
    return count, any_inside


@helper
def _admit(s: ActiveSet, penalty: Penalty, count: int) -> None:
    """Soft-threshold the candidates, best first. A limit on their number keeps the factor small."""
    most = 4 + s.state["count"] // 2
    for left in range(count, max(count - most, 0), -1):
        best = 0
        best_gain = 0.0
        for a in range(left):
            j = s.candidates[a]
            gain = abs(kkt_residual(penalty, j, s.coef[j], s.correlation[j])) / s.sd[j]
            if gain > best_gain:
                best = a
                best_gain = gain
        if best_gain == 0:
            return
        j = s.candidates[best]
        s.candidates[best] = s.candidates[left - 1]
        new = coordinate_update(penalty, j, s.coef[j], s.correlation[j], s.gram[j, j])
        row_add(s.gram, j, len(s.coef), s.coef[j] - new, s.correlation, j)
        s.coef[j] = new


@helper
def _extend_factor(s: ActiveSet, penalty: Penalty, keep: int) -> None:
    """Add the free columns to the factor, and compute its rows from `keep` on."""
    state = s.state
    size = state["count"]
    for j in range(len(s.coef)):
        if s.sd[j] and not s.is_member[j] and _is_free(penalty, j, s.coef[j]):
            s.members[size] = j
            s.is_member[j] = True
            size += 1
    state["count"] = size
    while True:
        for r in range(keep, size):
            j = s.members[r]
            for c in range(r + 1):
                s.L[r, c] = s.gram[j, np.uintp(s.members[c])]
            s.L[r, r] += state["shift"] * s.L[r, r] + state["l2"] * penalty.l2_weights[j]
        if not extend(s.L, keep, size) < -max(FIRST_SHIFT, state["shift"]):
            return
        # A clearly negative pivot shows that rounding has built up over several dependent columns.
        # Start again with a small shift of the whole diagonal, which stops that.
        keep = 0
        state["shift"] = max(FIRST_SHIFT, 4 * state["shift"])


@helper
def _remove_from_factor(s: ActiveSet, r: int) -> None:
    """Remove the factor's row r, and keep the half-solved step valid."""
    size = s.state["count"]
    delete(s.L, size, r, s.scratch[HALF_STEP], s.scratch[COSINES], s.scratch[SINES])
    s.is_member[s.members[r]] = False
    s.state["count"] = size - 1
    for later in range(r, size - 1):
        s.members[later] = s.members[later + 1]


@inline
def _limit(penalty: Penalty, j: int, coef: float, direction: float) -> float:
    """The first kink or bound that a coefficient meets on its way."""
    bound = penalty.high[j] if direction > 0 else penalty.low[j]
    crosses = coef * direction < 0 and coef * bound < 0
    return 0.0 if crosses and penalty.l1 * penalty.l1_weights[j] > 0 else bound


@helper
def _newton_step(s: ActiveSet, penalty: Penalty, error: float) -> None:
    """Step to cancel the KKT residuals, dropping each coefficient that meets a limit on the way.

    If the factor holds another L2 penalty than the true one, some of the residuals are left.
    """
    half_step = s.scratch[HALF_STEP]
    step = s.scratch[STEP]
    residual = s.scratch[RESIDUAL]
    size = s.state["count"]
    excess_l2 = s.state["l2"] - penalty.l2
    for r in range(size):
        j = s.members[r]
        half_step[r] = residual[j]
        residual[j] = 0.0
        # A dependent column has a tiny pivot, so dividing a gradient that is only rounding error
        # by it would give a huge step. Treat such a gradient as zero.
        raised = s.L[r, r] < RAISED * s.sd[j]
        s.scratch[NEGLIGIBLE, r] = _allowance(s, penalty, j, error) / 2 if raised else 0.0
    solve_lower(s.L, size, half_step, s.scratch[NEGLIGIBLE])
    while size > 0:
        for r in range(size):
            step[r] = half_step[r]
        solve_upper(s.L, size, step)
        length = 1.0  # the share of the step that is taken before a coefficient meets its limit
        for r in range(size):
            j = s.members[r]
            reach = (_limit(penalty, j, s.coef[j], step[r]) - s.coef[j]) / step[r]
            length = reach if step[r] != 0 and reach < length else length
        for r in range(size):
            half_step[r] *= 1 - length
        for r in range(size - 1, -1, -1):
            j = s.members[r]
            limit = _limit(penalty, j, s.coef[j], step[r])
            arrives = step[r] != 0 and (limit - s.coef[j]) / step[r] <= length * (1 + 45 * EPS)
            s.coef[j] = limit if arrives else s.coef[j] + length * step[r]
            residual[j] += excess_l2 * penalty.l2_weights[j] * length * step[r]
            if arrives:
                _remove_from_factor(s, r)
        size = 0 if length == 1 else s.state["count"]


@helper
def _solve_free(s: ActiveSet, penalty: Penalty, error: float) -> None:
    """Move the free coefficients to their joint optimum."""
    residual = s.scratch[RESIDUAL]
    for r in range(s.state["count"]):
        j = s.members[r]
        residual[j] = kkt_residual(penalty, j, s.coef[j], s.correlation[j])
    unsettled = True
    while unsettled:
        _newton_step(s, penalty, error)
        unsettled = False
        for r in range(s.state["count"]):
            j = s.members[r]
            unsettled |= 2 * abs(residual[j]) > _allowance(s, penalty, j, error)


@inline
def _extrapolate(s: ActiveSet, penalty: Penalty, stride: float) -> None:
    """Go on along the path's last segment, so that few columns enter only to leave again.

    The path is piecewise linear in l1. `stride` is the coming change of l1 over the last one.
    """
    coef_before = s.scratch[COEF_BEFORE]
    correlation_before = s.scratch[CORRELATION_BEFORE]
    for j in range(len(s.coef)):
        change = s.correlation[j] - correlation_before[j]
        correlation_before[j] = s.correlation[j]
        s.correlation[j] += stride * change if stride else 0.0
    for j in range(len(s.coef)):
        change = s.coef[j] - coef_before[j]
        coef_before[j] = s.coef[j]
        if stride and change:
            ahead = s.coef[j] + stride * change
            limit = _limit(penalty, j, s.coef[j], change) if s.coef[j] else 0.0
            stops = (ahead - limit) * change > 0 or s.coef[j] == 0
            s.coef[j] = limit if stops else ahead
            if stops:
                row_add(s.gram, j, len(s.coef), ahead - limit, s.correlation, j)
    for r in range(s.state["count"] - 1, -1, -1):
        if not _is_free(penalty, s.members[r], s.coef[s.members[r]]):
            _remove_from_factor(s, r)


@inline
def iterate(
    s: ActiveSet, penalty: Penalty, coming_l2: float, max_iter: int, work: float, report: np.void
) -> float:
    """Iterate to the optimum, within `max_iter` iterations and `work`. Return the work left."""
    state = s.state
    while work > 0:
        idle = state["idle"]
        error = rounding_error(s.coef, s.sd, s.y_sd)
        count, any_inside = _list_violators(s, penalty, error)
        if count == 0 and not any_inside:
            report["outcome"] = OPTIMAL
            break
        if report["iterations"] >= max_iter or idle == PATIENCE:
            report["outcome"] = STALLED if idle == PATIENCE else EXHAUSTED
            break
        _admit(s, penalty, count)
        # A raised pivot stays in the factor after the column that caused it has left, and slows
        # progress. So the factor is computed afresh after two idle iterations.
        keep = state["count"] if _factor_serves(s, state["l2"], penalty.l2) and idle != 2 else 0
        if keep == 0:
            state["l2"] = coming_l2 if _factor_serves(s, coming_l2, penalty.l2) else penalty.l2
        _extend_factor(s, penalty, keep)
        _solve_free(s, penalty, error)
        objective = refresh(s, penalty)
        gained = objective + 4 * EPS * abs(objective) < state["lowest"]
        state["idle"] = 0 if gained and count > 0 else idle + 1
        state["lowest"] = objective if gained else state["lowest"]
        report["iterations"] += 1
        size = state["count"]
        work -= size * (8.0 * len(s.coef) + (size - keep) * size / 8)
    return work


@helper
def least_curvature(s: ActiveSet) -> float:
    """An estimate, from above, of the least eigenvalue of the factored matrix in scaled units."""
    size = s.state["count"]
    least = 1.0
    weakest = 0
    for r in range(size):
        pivot = (s.L[r, r] / s.sd[s.members[r]]) ** 2
        if pivot < least:
            least = pivot
            weakest = r
    if least > SAFE_PIVOT:
        return least
    # One step of inverse iteration, from the column that is nearest to dependence.
    x = s.scratch[STEP]
    for r in range(size):
        x[r] = s.sd[s.members[r]] if r == weakest else 0.0
    solve(s.L, size, x)
    norm = 0.0
    for r in range(size):
        norm += (x[r] * s.sd[s.members[r]]) ** 2
    return x[weakest] * s.sd[s.members[weakest]] / norm


@inline
def _report(s: ActiveSet, penalty: Penalty, with_gap: bool, report: np.void) -> None:
    loss = s.y_sd**2
    support = 0
    for j in range(len(s.coef)):
        if s.coef[j] != 0:
            loss -= explained(s.coef[j], s.xy[j], s.correlation[j])
            support += 1
    report["loss"] = loss
    report["support"] = support
    report["gap"] = np.inf
    if with_gap:
        error = rounding_error(s.coef, s.sd, s.y_sd)
        report["gap"] = duality_gap_within_kernels(
            penalty, s.coef, s.correlation, abs(loss), s.sd, error
        )


@kernel
def follow_path(
    s: ActiveSet,
    weights: Penalty,
    penalties: tuple[Array, Array],
    limits: Limits,
    coefs: Array,
    reports: Array,
) -> int:
    """Solve at each pair of l1 and l2 in turn, and write a row of `coefs` and a `REPORT`.

    Returns how many are done, which is early if the support reaches its limit or time is up.
    """
    l1, l2 = penalties
    work = WORK
    curvature = 1.0
    factored = -1
    refresh(s, weights)
    for at in range(len(l1)):
        penalty = Penalty(
            l1[at], l2[at], weights.l1_weights, weights.l2_weights, weights.low, weights.high
        )
        report = reports[at]
        stride = (l1[at - 1] - l1[at]) / (l1[at - 2] - l1[at - 1]) if at > 1 else 0.0
        _extrapolate(s, penalty, stride if 0 < stride < 2 else 0.0)
        report["outcome"] = RUNNING
        # A new factor is made for an L2 penalty a little further on, so that it serves for longer.
        coming_l2 = max(l2[min(at + 2, len(l2) - 1)], penalty.l2 * (1 - 0.8 * NEAR_L2))
        work = iterate(s, penalty, coming_l2, limits.max_iter, work, report)
        if report["outcome"] == RUNNING:
            return at
        s.state["lowest"] = np.inf
        s.state["idle"] = 0
        _report(s, penalty, limits.with_gaps, report)
        if report["iterations"] or s.state["count"] != factored:  # else the factor is as it was
            curvature = least_curvature(s)
            factored = s.state["count"]
        report["curvature"] = curvature
        for j in range(len(s.coef)):
            coefs[at, j] = s.coef[j]
        if report["support"] >= limits.max_features:
            return at + 1
    return len(l1)
