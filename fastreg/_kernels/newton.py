"""Proximal Newton steps on a Gram matrix that is reused, along a path of penalties.

At a point with correlations g, a step minimises the quadratic model of the deviance plus the
penalty, by the active-set method. Its Hessian H is a weighted Gram matrix from some earlier point:

    minimise over b:   (b - coef) @ H @ (b - coef) - 2 * g @ (b - coef) + penalty(b)

Only the gradient is exact, so the steps converge linearly, and Anderson extrapolation speeds them
up. A step is halved until it lowers the objective. H is formed again once slow steps have cost as
much as that would. Each penalty starts from a straight line through the last two solutions.

`advance` is a state machine. It returns when it needs something that its caller does better.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels import active_set
from fastreg._kernels.active_set import OPTIMAL, ActiveSet
from fastreg._kernels.full_batch import WeightedRows
from fastreg._kernels.gradient import evaluate
from fastreg._kernels.jit.compile import allocating, helper, inline, kernel
from fastreg._kernels.linalg.cholesky import SPARE_ROWS, extend, solve
from fastreg._kernels.linalg.storage import row_add, row_dot
from fastreg._kernels.optimality import allowance, kkt_residual, scaled_size
from fastreg._kernels.penalty import Penalty, clip, cost
from fastreg._planning.tolerances import EPS, NEWTON_ACCURACY, NEWTON_CURVATURE
from fastreg._types import Array

# What `advance` asks for. The last two end it.
EVALUATION, HESSIAN, A_TURN, FINISHED, GAVE_UP = range(5)
# What it does next.
TRY, JUDGE, STEP = range(3)
# The rows of `points` and of `evaluations`. `PLAIN` is the step's end before any extrapolation.
CURRENT, TRIAL, PLAIN, SOLVED, SOLVED_BEFORE, POINTS = range(6)
# The kinds of trial point.
FIRST, PREDICTED, EXTRAPOLATED, STEPPED = range(4)

DEPTH = 6  # earlier steps in an extrapolation
SLOW = 0.02  # a step that leaves more than this share of the error is slow
STALE = 1e-3  # a Hessian is formed again once the loss has fallen to this share of its own
MOST_STEPS = 60  # at one penalty
SHORTEST = 1e-9  # share of a step, under which halving is hopeless
WORK = 5e8  # multiplications before Python gets a turn

PACE = np.dtype(
    [
        ("phase", np.intp),
        ("kind", np.intp),  # of the trial point
        ("at", np.intp),  # the penalty being solved
        ("known", np.intp),  # solutions in a row that a prediction can use
        ("steps", np.intp),  # at this penalty
        ("remembered", np.intp),  # steps with this penalty, support and Hessian
        ("length", float),  # the share of the step that is being tried
        ("size", float),  # of the last step, as `step @ H @ step`
        ("waste", float),  # slow steps since the Hessian was formed
        ("patience", float),  # its cost, in steps
        ("slack", float),  # the share of an L1 threshold by which a condition may fail
        ("intercept", float),  # one or zero
        ("mean_variance", float),  # the Hessian's item for the intercept
        ("loss", float),  # at the Hessian's point
        ("curvature", float),  # the least eigenvalue of the support, or zero until it is known
        ("l1", float),  # of the last solution
        ("l1_before", float),
        ("evaluations", np.intp),
        ("least_loss", float),  # the path ends under it
    ]
)


class Newton(NamedTuple):
    """Points and evaluations are as in `gradient`. The active set holds the centred Hessian."""

    mean: Array  # of each column under the Hessian's weights, less the centre
    centre: Array
    spread: Array  # of each column under the caller's weights
    points: Array
    evaluations: Array
    # For recent steps, in rings: where each ended, the step, and H times the step.
    ends: Array
    steps: Array
    pushes: Array
    pace: np.void  # a `PACE`


@inline
def _copy(rows: Array, source: int, target: int) -> None:
    for j in range(rows.shape[1]):
        rows[target, j] = rows[source, j]


@helper
def _objective(n: Newton, penalty: Penalty, row: int) -> float:
    value = n.evaluations[row, -1]
    for j in range(len(n.mean)):
        value += cost(penalty, j, n.points[row, j])
    return value


@helper
def _noise(n: Newton, s: ActiveSet) -> float:
    """Times the root of a column's curvature, the rounding error of its correlation."""
    level = np.sqrt(n.pace["mean_variance"]) * (1 + abs(n.points[CURRENT, -1]))
    residual = np.sqrt(abs(n.evaluations[CURRENT, -1]))
    return 16 * EPS * (residual + level + scaled_size(n.points[CURRENT][:-1], s.sd))


@inline
def _can_judge(n: Newton) -> bool:
    """Whether there is a Hessian near enough to give the size of rounding errors."""
    is_stale = abs(n.evaluations[CURRENT, -1]) < STALE * n.pace["loss"]
    return n.pace["mean_variance"] > 0 and not is_stale


@helper
def _is_optimal(n: Newton, s: ActiveSet, penalty: Penalty) -> bool:
    """The KKT conditions, which must also hold for the columns before they were centred."""
    noise = _noise(n, s)
    root = np.sqrt(n.pace["mean_variance"])
    of_intercept = n.pace["intercept"] * abs(n.evaluations[CURRENT, -2]) - noise * root
    accuracy = NEWTON_ACCURACY * n.pace["curvature"]
    for j in range(len(n.mean)):
        if s.sd[j]:
            is_unthresholded = penalty.l1 * penalty.l1_weights[j] == 0
            error = s.sd[j] * (noise + is_unthresholded * accuracy * s.sd[j] / n.spread[j])
            allowed = allowance(penalty, j, error, n.pace["slack"])
            residual = kkt_residual(penalty, j, n.points[CURRENT, j], n.evaluations[CURRENT, j])
            if max(abs(residual), of_intercept * (abs(n.centre[j]) + n.spread[j])) > allowed:
                return False
    return of_intercept <= n.pace["slack"] * n.pace["mean_variance"]


@helper
def _solve_model(n: Newton, s: ActiveSet, penalty: Penalty, report: np.void) -> bool:
    """Leave the model's minimum in `s.coef`. The intercept is eliminated by centring."""
    size = len(n.mean)
    mean_residual = n.pace["intercept"] * n.evaluations[CURRENT, size]
    if n.pace["curvature"] == 0:  # the Hessian is new
        active_set.refresh(s, penalty)
    # The active set keeps `xy - correlation = H @ s.coef`, which spares a product with H.
    away = s.scratch[active_set.RESIDUAL]
    for j in range(size):
        s.xy[j] -= s.correlation[j]
        s.correlation[j] = n.evaluations[CURRENT, j] - n.mean[j] * mean_residual
        away[j] = s.coef[j] - n.points[CURRENT, j]
    active_set.subtract_product(s, away)
    for j in range(size):
        s.xy[j] += s.correlation[j]
    s.state["lowest"] = np.inf
    s.state["idle"] = 0
    report["iterations"] = 0
    active_set.iterate(s, penalty, penalty.l2, MOST_STEPS * size, np.inf, report)
    if n.pace["curvature"] == 0:
        n.pace["curvature"] = active_set.least_curvature(s)
    is_settled = report["outcome"] == OPTIMAL
    return is_settled and (penalty.l1 > 0 or n.pace["curvature"] > NEWTON_CURVATURE)


@helper
def _remember_step(n: Newton, s: ActiveSet, penalty: Penalty) -> None:
    """Write the step to `s.coef` into the rings, and its end to `PLAIN`."""
    pace = n.pace
    size = len(n.mean)
    mean_residual = pace["intercept"] * n.evaluations[CURRENT, size]
    slot = pace["remembered"] % len(n.ends)
    level = n.points[CURRENT, size] + mean_residual / pace["mean_variance"]
    for j in range(size):
        step = s.coef[j] - n.points[CURRENT, j]
        change = n.evaluations[CURRENT, j] - n.mean[j] * mean_residual - s.correlation[j]
        n.steps[slot, j] = step
        n.pushes[slot, j] = change + penalty.l2 * penalty.l2_weights[j] * step
        n.points[PLAIN, j] = n.ends[slot, j] = s.coef[j]
        level -= n.mean[j] * step
    n.steps[slot, size] = mean_residual / pace["mean_variance"]
    n.pushes[slot, size] = mean_residual
    n.points[PLAIN, size] = n.ends[slot, size] = level
    square = row_dot(n.steps, slot, size + 1, n.pushes[slot])
    pace["waste"] += pace["steps"] > 0 and square > SLOW * SLOW * pace["size"]
    pace["size"] = square
    pace["remembered"] += 1


@helper
def _extrapolate(n: Newton, penalty: Penalty, L: Array, weights: Array) -> None:
    """Anderson's method: try the mix of recent ends whose steps cancel best, in the norm of H."""
    width = len(n.mean) + 1
    count = min(n.pace["remembered"], len(n.ends)) - 1
    last = (n.pace["remembered"] - 1) % len(n.ends)
    own = n.pace["size"]
    for a in range(count):
        weights[a] = own - row_dot(n.steps, (last - 1 - a) % len(n.ends), width, n.pushes[last])
    for a in range(count):
        for b in range(a + 1):
            push = n.pushes[(last - 1 - b) % len(n.ends)]
            both = row_dot(n.steps, (last - 1 - a) % len(n.ends), width, push)
            L[a, b] = both + weights[a] + weights[b] - own
        L[a, a] *= 1 + 1e-10
    extend(L, 0, count)
    solve(L, count, weights)
    _copy(n.points, PLAIN, TRIAL)
    for a in range(count):
        row_add(n.ends, (last - 1 - a) % len(n.ends), width, weights[a], n.points[TRIAL], 0)
        row_add(n.ends, last, width, -weights[a], n.points[TRIAL], 0)
    _keep_pattern(n, penalty, PLAIN)
    n.pace["kind"] = EXTRAPOLATED if count else STEPPED
    n.pace["length"] = 1.0


@helper
def _keep_pattern(n: Newton, penalty: Penalty, row: int) -> None:
    """A trial coefficient stays at a kink or bound if that row's is there, and crosses none."""
    for j in range(len(n.mean)):
        known = n.points[row, j]
        trial = n.points[TRIAL, j]
        if penalty.l1 * penalty.l1_weights[j] > 0 and trial * known <= 0:
            trial = 0.0
        is_free = penalty.low[j] < known < penalty.high[j]
        n.points[TRIAL, j] = clip(penalty, j, trial) if is_free else known


@helper
def _judge(n: Newton, s: ActiveSet, penalty: Penalty) -> bool:
    """Move to the trial point and say so, or else replace it with a more modest one."""
    pace = n.pace
    before = _objective(n, penalty, CURRENT)
    rounding = 64 * EPS * abs(before) + _noise(n, s) * np.sqrt(abs(before))
    is_better = pace["kind"] == FIRST or _objective(n, penalty, TRIAL) <= before + rounding
    if is_better:
        _copy(n.points, TRIAL, CURRENT)
        _copy(n.evaluations, TRIAL, CURRENT)
    if is_better or pace["kind"] == PREDICTED:
        return True
    pace["remembered"] = 0
    if pace["kind"] == STEPPED:
        pace["length"] /= 2
        pace["waste"] = np.inf
    pace["kind"] = STEPPED
    for j in range(n.points.shape[1]):
        rest = (1 - pace["length"]) * (n.points[CURRENT, j] - n.points[PLAIN, j])
        n.points[TRIAL, j] = n.points[PLAIN, j] + rest
    return False


@helper
def _predict(n: Newton, penalty: Penalty) -> None:
    """The trial point at a new penalty. An automatic grid takes equal steps in its logarithm."""
    pace = n.pace
    stride = 1.0
    if penalty.l1 > 0 and pace["l1_before"] > pace["l1"]:
        stride = min(np.log(pace["l1"] / penalty.l1) / np.log(pace["l1_before"] / pace["l1"]), 1.5)
    for j in range(n.points.shape[1]):
        last = n.points[SOLVED, j]
        n.points[TRIAL, j] = last + stride * (last - n.points[SOLVED_BEFORE, j])
    _keep_pattern(n, penalty, SOLVED)
    pace["kind"] = PREDICTED


@helper
def _record(n: Newton, penalty: Penalty, solutions: Array, report: np.void) -> None:
    pace = n.pace
    support = 0
    for j in range(len(n.mean)):
        support += n.points[CURRENT, j] != 0
    for j in range(n.points.shape[1]):
        solutions[pace["at"], j] = n.points[CURRENT, j]
    report["outcome"] = OPTIMAL
    report["iterations"] = pace["steps"]
    report["support"] = support
    report["loss"] = n.evaluations[CURRENT, -1]
    _copy(n.points, SOLVED, SOLVED_BEFORE)
    _copy(n.points, CURRENT, SOLVED)
    pace["l1_before"] = pace["l1"]
    pace["l1"] = penalty.l1
    pace["known"] += 1
    pace["at"] += 1
    pace["steps"] = pace["remembered"] = 0


@allocating
def _penalty_at(weights: Penalty, penalties: tuple[Array, Array], at: int) -> Penalty:
    l1, l2 = penalties
    return Penalty(
        l1[at], l2[at], weights.l1_weights, weights.l2_weights, weights.low, weights.high
    )


@kernel
def advance(
    rows: WeightedRows,
    n: Newton,
    s: ActiveSet,
    weights: Penalty,
    penalties: tuple[Array, Array],
    max_features: int,
    solutions: Array,
    reports: Array,
) -> int:
    """Solve at each pair of l1 and l2, and write its point and its `REPORT`.

    If `rows` has none, the caller evaluates each trial point.
    """
    pace = n.pace
    scratch = np.empty(rows.data.block + n.points.shape[1])
    L = np.zeros((DEPTH + SPARE_ROWS, DEPTH))
    mix = np.empty(DEPTH)
    for _ in range(2 + int(WORK / ((rows.n + len(n.mean)) * len(n.mean)))):
        penalty = _penalty_at(weights, penalties, pace["at"])
        report = reports[pace["at"]]
        if pace["phase"] == TRY:
            pace["phase"] = JUDGE
            if rows.n == 0:
                return EVALUATION
            evaluate(rows.data, (0, rows.n), n.points[TRIAL], n.evaluations[TRIAL], scratch)
            for j in range(n.evaluations.shape[1]):
                n.evaluations[TRIAL, j] *= rows.share
            pace["evaluations"] += 1
        if pace["phase"] == JUDGE:
            pace["phase"] = STEP if _judge(n, s, penalty) else TRY
            if pace["length"] < SHORTEST or not n.evaluations[CURRENT, -1] < np.inf:
                return GAVE_UP
        elif _can_judge(n) and _is_optimal(n, s, penalty):
            _record(n, penalty, solutions, report)
            is_last = report["support"] >= max_features or report["loss"] < pace["least_loss"]
            if is_last or pace["at"] == len(reports):
                return FINISHED
            if pace["known"] > 1:
                _predict(n, _penalty_at(weights, penalties, pace["at"]))
                pace["phase"] = TRY
        elif pace["waste"] >= pace["patience"] or not _can_judge(n):
            if n.evaluations[TRIAL, -1] == n.evaluations[CURRENT, -1] or pace["kind"] == FIRST:
                return HESSIAN
            _copy(n.points, CURRENT, TRIAL)  # the working weights are those of a rejected point
            pace["kind"] = FIRST
            pace["phase"] = TRY
        elif pace["steps"] == MOST_STEPS or not _solve_model(n, s, penalty, report):
            return GAVE_UP
        else:
            _remember_step(n, s, penalty)
            _extrapolate(n, penalty, L, mix)
            pace["steps"] += 1
            pace["phase"] = TRY
    return A_TURN
