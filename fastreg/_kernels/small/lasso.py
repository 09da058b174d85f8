"""An L1 penalty or bounds, at one penalty or along a path, by the method of `active_set`."""

import numpy as np

from fastreg._kernels import active_set
from fastreg._kernels.active_set import OPTIMAL, REPORT, STATE, ActiveSet, Limits
from fastreg._kernels.jit.aligned import round_up
from fastreg._kernels.jit.compile import allocating, as_helper, kernel
from fastreg._kernels.jit.simd import LANES, load, muladd, splat, store
from fastreg._kernels.optimality import gap_error, is_proven_tie
from fastreg._kernels.penalty import Penalty, clip
from fastreg._kernels.small.workspace import (
    CENTRE,
    RECORD,
    Workspace,
    best_intercept,
    is_legible,
    parts,
    penalty_at,
)
from fastreg._planning.tolerances import LEAST_CURVATURE
from fastreg._types import Array

# The rows of the figures of a path. The caller gives the first two.
FIGURES = 7
L1, L2, INTERCEPT, LOSS, OBJECTIVE, GAP, ITERATIONS = range(FIGURES)
COEFS_ALONE, WITH_GAPS, WITH_LOSSES = range(3)  # what a caller wants; each includes those before
STATE_ITEMS = STATE.itemsize // 8
MOST_ITERATIONS = 1000  # at a penalty; only a problem for the general route needs more

_follow_path = as_helper(active_set.follow_path)


@allocating
def _from_rest(
    w: Workspace, weights: Penalty, figures: Array, limits: Limits, coefs: Array, reports: Array
) -> int:
    """`follow_path` from an empty active set, with each coefficient as near zero as it may be."""
    p = len(w.sd)
    state = w.gram[RECORD][:STATE_ITEMS].view(STATE)[0]
    state["count"] = state["idle"] = 0
    state["l2"] = state["shift"] = 0.0
    state["lowest"] = np.inf
    is_member = np.empty(p, np.bool_)
    for j in range(p):
        is_member[j] = False
        w.coef[j] = clip(weights, j, 0.0)
    members = np.empty(p, np.intp)
    candidates = np.empty(p + 1, np.intp)
    s = ActiveSet(
        w.gram,
        w.xy,
        w.sd,
        w.y_sd,
        w.coef,
        w.correlation,
        w.L,
        members,
        is_member,
        state,
        candidates,
        w.scratch,
    )
    return _follow_path(s, weights, (figures[L1], figures[L2]), limits, coefs, reports)


@kernel
def path(work: Array, most_features: int, wanted: int, coefs: Array, figures: Array) -> int:
    """Fill a row of `coefs` and a column of `figures` for each penalty, from the largest down.

    Return how many are done, which is fewer once the support reaches `most_features`. Zero hands
    the problem over, because a support is ill-conditioned or a `wanted` loss has lost its digits.
    """
    count, p = coefs.shape
    w = parts(work, p)
    weights = penalty_at(work, p, 1.0, 1.0)
    reports = np.empty(count, REPORT)
    for at in range(count):
        reports[at]["iterations"] = 0
    limits = Limits(MOST_ITERATIONS, most_features, wanted >= WITH_GAPS)
    done = _from_rest(w, weights, figures, limits, coefs, reports)

    for at in range(done):
        report = reports[at]
        coef = coefs[at]
        size = l1_cost = l2_cost = 0.0
        for j in range(p):
            size += abs(coef[j]) * w.sd[j]
            l1_cost += weights.l1_weights[j] * abs(coef[j])
            l2_cost += weights.l2_weights[j] * coef[j] * coef[j]
        l1 = figures[L1, at]
        l2 = figures[L2, at]
        objective = report["loss"] + l1 * l1_cost + l2 * l2_cost
        gap = report["gap"] + gap_error(size, w.y_sd)
        curvature = report["curvature"]
        is_sound = curvature > LEAST_CURVATURE or is_proven_tie(curvature, l1, l2, gap, objective)
        has_loss = wanted < WITH_LOSSES or is_legible(w, coef, report["loss"])
        if not (report["outcome"] == OPTIMAL and is_sound and has_loss):
            return 0
        figures[INTERCEPT, at] = best_intercept(work, coef)
        figures[LOSS, at] = report["loss"]
        figures[OBJECTIVE, at] = objective
        figures[GAP, at] = gap if gap < np.inf else np.nan
        figures[ITERATIONS, at] = report["iterations"]
    return done if done == count or (done and reports[done - 1]["support"] >= most_features) else 0


@kernel
def held_out_errors(
    values: Array, by_rows: bool, y: Array, shares: Array, work: Array, coefs: Array, out: Array
) -> None:
    """`out = shares @ residuals**2` for each row of `coefs`, fitted about the centre in `work`."""
    count, p = coefs.shape
    by_column = np.empty((p, round_up(count, 2 * LANES)))
    for j in range(p):
        for at in range(by_column.shape[1]):
            by_column[j, at] = coefs[at, j] if at < count else 0.0
    rows = np.empty((len(y), p + 2))  # those held out: minus the centred X, y, and the share
    held_out = 0
    for i in range(len(y)):
        if shares[i]:
            for j in range(p):
                rows[held_out, j] = work[CENTRE, j] - (values[i, j] if by_rows else values[j, i])
            rows[held_out, p] = y[i] - work[CENTRE, p]
            rows[held_out, p + 1] = shares[i]
            held_out += 1

    for at in range(0, count, 2 * LANES):  # two vectors of penalties at a time
        near_sum = far_sum = splat(0.0)
        for i in range(held_out):
            near = far = splat(rows[i, p])
            for j in range(p):
                near = muladd(splat(rows[i, j]), load(by_column, (j, at), LANES), near)
                far = muladd(splat(rows[i, j]), load(by_column, (j, at + LANES), LANES), far)
            near_sum = muladd(splat(rows[i, p + 1]) * near, near, near_sum)
            far_sum = muladd(splat(rows[i, p + 1]) * far, far, far_sum)
        store(out, at, count - at, near_sum)
        store(out, at + LANES, count - at - LANES, far_sum)
