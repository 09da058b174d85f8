"""Exact penalised solves on a Gram matrix.

An iteration lets coefficients enter by soft-thresholding, then solves for all the free ones at
once: those that are neither zero nor at a bound. Their Cholesky factor follows them in and out.
A dependent column's raised pivot gives a long step along the dependence, which ends where a
coefficient reaches zero and leaves. If the objective is flat that way, the step is not taken.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .cholesky import delete, extend, solve, solve_lower, solve_upper
from .compile import helper, inline, kernel
from .optimality import (
    SLACK,
    allowance,
    duality_gap_within_kernels,
    is_inactive,
    kkt_residual,
    rounding_error,
    violation,
)
from .penalty import EPS, Penalty, cost, minimiser
from .storage import four_from, row_add, subtract_four

STATUS, ITERATIONS, LOSS, GAP, CURVATURE, SUPPORT = range(6)  # the items of a report
OPTIMAL, EXHAUSTED, STALLED, RUNNING = range(4)
WORK = 1e9  # multiplications before Python gets a turn
PATIENCE = 8  # iterations without a lower objective before rounding is blamed

RAISED = 1e-6  # of a column's standard deviation: a diagonal of the factor that shows dependence
SAFE_PIVOT = 1e-3  # above it, the support is taken to be well-conditioned with no further look
FIRST_SHIFT = 2e-14
# A large factor is kept while its L2 penalty is this near the true one, as steps cost far less.
LARGE_FACTOR, NEAR_L2 = 160, 0.125


class ActiveSet(NamedTuple):
    gram: Array
    xy: Array
    sd: Array
    y_sd: float
    coef: Array
    correlation: Array
    L: Array
    members: Array  # the columns in the factor, in its order; the last item is their count
    is_member: Array
    memo: Array  # figures that outlast a call, named below
    candidates: Array  # scratch
    rows: Array  # named below


# What the factor's diagonal holds; and the lowest objective at this penalty, with its age.
L2, SHIFT, LOWEST, IDLE = range(4)
# By position in the factor: a step before and after its back substitution, and helpers to that.
HALF, STEP, NEGLIGIBLE, COSINES, SINES = range(5)
# By column: what a step should cancel, and the state at the penalty before.
RESIDUAL, COEF_BEFORE, CORRELATION_BEFORE, ROWS = range(5, 9)


@inline
def _is_free(penalty: Penalty, j: int, coef: float) -> bool:
    return coef != 0 and penalty.low[j] < coef < penalty.high[j]


@inline
def _slack(s: ActiveSet) -> float:
    """Near ties can trade places for ever, so the slack grows while nothing is gained, to 2e-7."""
    idle = s.memo[IDLE]
    return SLACK * (1 + 2 * idle * idle * idle)


@inline
def _allowance(s: ActiveSet, penalty: Penalty, j: int, level: float) -> float:
    return allowance(penalty, j, level * s.sd[j], _slack(s))


@inline
def _serves(s: ActiveSet, factored_l2: float, l2: float) -> bool:
    if s.members[-1] > LARGE_FACTOR:
        return abs(factored_l2 - l2) <= NEAR_L2 * factored_l2
    return factored_l2 == l2


@helper
def _refresh(s: ActiveSet, penalty: Penalty) -> float:
    """Recompute the correlations, and return the objective less the loss of the empty model."""
    used, count, objective = s.candidates, 0, 0.0
    for j in range(len(s.coef)):
        s.correlation[j], used[count] = s.xy[j], j
        count += s.coef[j] != 0
    for a in range(0, count, 4):
        at = four_from(a, count)
        four = used[at[0]], used[at[1]], used[at[2]], used[at[3]]
        subtract_four(s.gram, four, s.coef, count - a, len(s.coef), s.correlation)
    for a in range(count):
        j = used[a]
        objective += cost(penalty, j, s.coef[j]) - s.coef[j] * (s.xy[j] + s.correlation[j])
    return objective


@helper
def _violators(s: ActiveSet, penalty: Penalty, level: float, found: Array) -> tuple[int, bool]:
    """List the violators outside the factor. Return their count, and if there are any inside."""
    count, inside = 0, False
    for j in range(len(s.coef)):
        if is_inactive(penalty, j, s.coef[j], s.correlation[j]):
            continue
        excess = violation(penalty, j, s.coef[j], s.correlation[j], level * s.sd[j], _slack(s))
        if excess > 0 and s.sd[j]:
            inside |= s.is_member[j]
            found[count] = j
            count += not s.is_member[j]
    return count, inside


@helper
def _admit(s: ActiveSet, penalty: Penalty, candidates: Array, count: int) -> None:
    """Soft-threshold the candidates, best first. A limit on their number keeps the factor small."""
    for left in range(count, max(count - 4 - s.members[-1] // 2, 0), -1):
        best, best_gain = 0, 0.0
        for a in range(left):
            j = candidates[a]
            gain = abs(kkt_residual(penalty, j, s.coef[j], s.correlation[j])) / s.sd[j]
            if gain > best_gain:
                best, best_gain = a, gain
        if best_gain == 0:
            return
        j, candidates[best] = candidates[best], candidates[left - 1]
        new = minimiser(penalty, j, s.coef[j], s.correlation[j], s.gram[j, j])
        row_add(s.gram, j, len(s.coef), s.coef[j] - new, s.correlation, j)
        s.coef[j] = new


@helper
def _enrol(s: ActiveSet, penalty: Penalty, keep: int) -> None:
    """Add the free columns to the factor, and compute its rows from `keep` on."""
    size = s.members[-1]
    for j in range(len(s.coef)):
        if s.sd[j] and not s.is_member[j] and _is_free(penalty, j, s.coef[j]):
            s.members[size], s.is_member[j] = j, True
            size += 1
    s.members[-1] = size
    while True:
        for r in range(keep, size):
            j = s.members[r]
            for c in range(r + 1):
                s.L[r, c] = s.gram[j, np.uintp(s.members[c])]
            s.L[r, r] += s.memo[SHIFT] * s.L[r, r] + s.memo[L2] * penalty.l2_weights[j]
        if not extend(s.L, keep, size) < -max(FIRST_SHIFT, s.memo[SHIFT]):
            return
        # Rounding has snowballed over dependent columns. A shift of the whole diagonal stops it.
        keep, s.memo[SHIFT] = 0, max(FIRST_SHIFT, 4 * s.memo[SHIFT])


@helper
def _dismiss(s: ActiveSet, r: int) -> None:
    """Remove the factor's row r, and keep up the half-solved step."""
    delete(s.L, s.members[-1], r, s.rows[HALF], s.rows[COSINES], s.rows[SINES])
    s.is_member[s.members[r]] = False
    s.members[-1] -= 1
    for later in range(r, s.members[-1]):
        s.members[later] = s.members[later + 1]


@inline
def _limit(penalty: Penalty, j: int, coef: float, direction: float) -> float:
    """The first kink or bound that a coefficient meets on its way."""
    bound = penalty.high[j] if direction > 0 else penalty.low[j]
    crosses = coef * direction < 0 and coef * bound < 0
    return 0.0 if crosses and penalty.l1 * penalty.l1_weights[j] > 0 else bound


@helper
def _descend(s: ActiveSet, penalty: Penalty, level: float, residual: Array) -> None:
    """Step to cancel `residual`, dropping each coefficient that meets a limit on the way.

    What is left of `residual` comes from the difference between the factor's L2 and the true one.
    """
    half = s.rows[HALF]
    step = s.rows[STEP]
    size = s.members[-1]
    excess = s.memo[L2] - penalty.l2
    for r in range(size):
        j = s.members[r]
        half[r], residual[j] = residual[j], 0.0
        # A slope of mere rounding, over a raised pivot, would fling dependent columns apart.
        raised = s.L[r, r] < RAISED * s.sd[j]
        s.rows[NEGLIGIBLE, r] = _allowance(s, penalty, j, level) / 2 if raised else 0.0
    solve_lower(s.L, size, half, s.rows[NEGLIGIBLE])
    while size > 0:
        for r in range(size):
            step[r] = half[r]
        solve_upper(s.L, size, step)
        length = 1.0
        for r in range(size):
            j = s.members[r]
            reach = (_limit(penalty, j, s.coef[j], step[r]) - s.coef[j]) / step[r]
            length = reach if step[r] != 0 and reach < length else length
        for r in range(size):
            half[r] *= 1 - length
        for r in range(size - 1, -1, -1):
            j = s.members[r]
            limit = _limit(penalty, j, s.coef[j], step[r])
            arrives = step[r] != 0 and (limit - s.coef[j]) / step[r] <= length * (1 + 1e-14)
            s.coef[j] = limit if arrives else s.coef[j] + length * step[r]
            residual[j] += excess * penalty.l2_weights[j] * length * step[r]
            if arrives:
                _dismiss(s, r)
        size = 0 if length == 1 else s.members[-1]


@helper
def _newton(s: ActiveSet, penalty: Penalty, level: float) -> None:
    """Move the free coefficients to their joint optimum."""
    residual, unsettled = s.rows[RESIDUAL], True
    for r in range(s.members[-1]):
        j = s.members[r]
        residual[j] = kkt_residual(penalty, j, s.coef[j], s.correlation[j])
    while unsettled:
        _descend(s, penalty, level, residual)
        unsettled = False
        for r in range(s.members[-1]):
            j = s.members[r]
            unsettled |= 2 * abs(residual[j]) > _allowance(s, penalty, j, level)


@helper
def _predict(s: ActiveSet, penalty: Penalty, stride: float) -> None:
    """Go on along the path's last segment, so that few columns enter only to leave again."""
    coef_before, correlation_before = s.rows[COEF_BEFORE], s.rows[CORRELATION_BEFORE]
    for j in range(len(s.coef)):
        change, correlation_before[j] = s.correlation[j] - correlation_before[j], s.correlation[j]
        s.correlation[j] += stride * change if stride else 0.0
    for j in range(len(s.coef)):
        change, coef_before[j] = s.coef[j] - coef_before[j], s.coef[j]
        if stride and change:
            ahead, limit = s.coef[j] + stride * change, _limit(penalty, j, s.coef[j], change)
            stops = (ahead - limit) * change > 0 or s.coef[j] == 0
            s.coef[j] = (limit if s.coef[j] else 0.0) if stops else ahead
            if stops:
                row_add(s.gram, j, len(s.coef), ahead - s.coef[j], s.correlation, j)
    for r in range(s.members[-1] - 1, -1, -1):
        if not _is_free(penalty, s.members[r], s.coef[s.members[r]]):
            _dismiss(s, r)


@helper
def _settle(
    s: ActiveSet, penalty: Penalty, coming_l2: float, max_iter: int, work: float, report: Array
) -> float:
    """Iterate to the optimum, within `max_iter` iterations and `work`. Return the work left."""
    candidates = s.candidates
    while work > 0:
        idle = s.memo[IDLE]
        level = rounding_error(s.coef, s.sd, s.y_sd)
        count, inside = _violators(s, penalty, level, candidates)
        if count == 0 and not inside:
            report[STATUS] = OPTIMAL
            break
        if report[ITERATIONS] >= max_iter or idle == PATIENCE:
            report[STATUS] = STALLED if idle == PATIENCE else EXHAUSTED
            break
        _admit(s, penalty, candidates, count)
        # A pivot that was raised outlives its cause, and slows progress until the factor is redone.
        keep = s.members[-1] if _serves(s, s.memo[L2], penalty.l2) and idle != 2 else 0
        if keep == 0:
            s.memo[L2] = coming_l2 if _serves(s, coming_l2, penalty.l2) else penalty.l2
        _enrol(s, penalty, keep)
        _newton(s, penalty, level)
        objective = _refresh(s, penalty)
        gained = objective + 4 * EPS * abs(objective) < s.memo[LOWEST]
        s.memo[IDLE] = 0 if gained and count > 0 else idle + 1
        s.memo[LOWEST] = objective if gained else s.memo[LOWEST]
        report[ITERATIONS] += 1
        work -= s.members[-1] * (8.0 * len(s.coef) + (s.members[-1] - keep) * s.members[-1] / 8)
    return work


@helper
def _least_curvature(s: ActiveSet) -> float:
    """An estimate, from above, of the least eigenvalue of the factored matrix in scaled units."""
    size, least, weakest = s.members[-1], 1.0, 0
    for r in range(size):
        pivot = (s.L[r, r] / s.sd[s.members[r]]) ** 2
        if pivot < least:
            least, weakest = pivot, r
    if least > SAFE_PIVOT:
        return least
    # One step of inverse iteration, from the column that is nearest to dependence.
    x, norm = s.rows[STEP], 0.0
    for r in range(size):
        x[r] = s.sd[s.members[r]] if r == weakest else 0.0
    solve(s.L, size, x)
    for r in range(size):
        norm += (x[r] * s.sd[s.members[r]]) ** 2
    return x[weakest] * s.sd[s.members[weakest]] / norm


@helper
def _assess(s: ActiveSet, penalty: Penalty, report: Array) -> None:
    loss, support = s.y_sd**2, 0
    for j in range(len(s.coef)):
        if s.coef[j] != 0:
            loss, support = loss - s.coef[j] * (s.xy[j] + s.correlation[j]), support + 1
    level = rounding_error(s.coef, s.sd, s.y_sd)
    report[LOSS], report[CURVATURE], report[SUPPORT] = loss, _least_curvature(s), support
    report[GAP] = duality_gap_within_kernels(penalty, s.coef, s.correlation, abs(loss), s.sd, level)


@kernel
def follow(
    s: ActiveSet,
    weights: Penalty,
    l1: Array,
    l2: Array,
    max_iter: int,
    max_features: int,
    coefs: Array,
    reports: Array,
) -> int:
    """Solve at each penalty in turn, writing a row of `coefs` and of `reports`.

    Returns how many are done, early if the support reaches `max_features` or time is up.
    """
    work = WORK
    _refresh(s, weights)
    for at in range(len(l1)):
        penalty = Penalty(
            l1[at], l2[at], weights.l1_weights, weights.l2_weights, weights.low, weights.high
        )
        stride = (l1[at - 1] - l1[at]) / (l1[at - 2] - l1[at - 1]) if at > 1 else 0.0
        _predict(s, penalty, stride if 0 < stride < 2 else 0.0)
        reports[at, STATUS] = RUNNING
        coming_l2 = max(l2[min(at + 2, len(l2) - 1)], penalty.l2 * (1 - 0.8 * NEAR_L2))
        work = _settle(s, penalty, coming_l2, max_iter, work, reports[at])
        if reports[at, STATUS] == RUNNING:
            return at
        s.memo[LOWEST], s.memo[IDLE] = np.inf, 0
        _assess(s, penalty, reports[at])
        for j in range(len(s.coef)):
            coefs[at, j] = s.coef[j]
        if reports[at, SUPPORT] >= max_features:
            return at + 1
    return len(l1)
