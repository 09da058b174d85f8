"""Full-batch proximal gradient steps, plain or accelerated, and the record of an iteration.

With g the gradient of the loss and the L2 penalty, and t the step, the plain update is

    coef ← clip(soft_threshold(coef - t * g, t * l1))

The accelerated one (FISTA) takes that step from `coef + momentum * (coef - previous)`. The gradient
is linear in `coef`, so it is extrapolated too, and a step costs one read of X. A point holds the
coefficients followed by the offset; `gradient` says what its evaluation holds.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.gradient import Rows, evaluate
from fastreg._kernels.jit.compile import inline, kernel
from fastreg._kernels.penalty import Penalty, clip, cost, soft_threshold
from fastreg._types import Array

CURRENT, PREVIOUS, TRIAL = 0, 1, 2  # the rows of `points` and `evaluations`
FIRST_STEP = 0.5  # of FISTA: exact for uncorrelated columns, once they are scaled

# The step, and the number of steps since momentum was last dropped.
PACE = np.dtype([("step", float), ("streak", float)])


class Trace(NamedTuple):
    """A row for each iteration. An array with no rows is not recorded."""

    loss: Array
    objective: Array
    coef: Array
    gradient: Array


class Descent(NamedTuple):
    points: Array
    evaluations: Array
    scale: Array  # each coordinate's share of the step
    pace: np.void  # a `PACE`
    accelerated: bool
    subgradient: bool  # whether to follow `l1 * sign(coef)` in place of soft-thresholding


class WeightedRows(NamedTuple):
    """Data for a loop that never returns to Python."""

    data: Rows
    n: int
    share: float  # one over their total weight


@inline
def momentum(streak: float) -> float:
    """Nesterov's momentum, after this many steps without a restart."""
    return streak / (streak + 3)


@inline
def _sign(value: float) -> float:
    if value == 0:
        return 0.0
    return 1.0 if value > 0 else -1.0


@inline
def slope(penalty: Penalty, j: int, coef: float, correlation: float, subgradient: bool) -> float:
    """The gradient that a step follows."""
    smooth = 2 * (penalty.l2 * penalty.l2_weights[j] * coef - correlation)
    return smooth + penalty.l1 * penalty.l1_weights[j] * _sign(coef) if subgradient else smooth


@inline
def proximal_step(
    penalty: Penalty, j: int, coef: float, correlation: float, step: float, subgradient: bool
) -> float:
    """The update of one coefficient."""
    moved = coef - step * slope(penalty, j, coef, correlation, subgradient)
    threshold = 0.0 if subgradient else step * penalty.l1 * penalty.l1_weights[j]
    return clip(penalty, j, soft_threshold(moved, threshold) if threshold > 0 else moved)


@inline
def _record(
    trace: Trace, row: int, penalty: Penalty, point: Array, evaluation: Array, subgradient: bool
) -> None:
    p = len(penalty.low)
    if len(trace.loss):
        objective = trace.loss[row] = evaluation[p + 1]
        for j in range(p):
            objective += cost(penalty, j, point[j])
        trace.objective[row] = objective
    for j in range(p if len(trace.coef) else 0):
        trace.coef[row, j] = point[j]
        trace.gradient[row, j] = slope(penalty, j, point[j], evaluation[j], subgradient)


@inline
def ahead(history: Array, j: int, momentum: float) -> float:
    """Extrapolate a point, or its correlations, which are linear in it."""
    return history[CURRENT, j] + momentum * (history[CURRENT, j] - history[PREVIOUS, j])


@inline
def _propose(d: Descent, penalty: Penalty) -> None:
    p = len(penalty.low)
    step = d.pace["step"]
    push = momentum(d.pace["streak"])
    for j in range(p):
        coef = ahead(d.points, j, push) if d.accelerated else d.points[CURRENT, j]
        correlation = ahead(d.evaluations, j, push) if d.accelerated else d.evaluations[CURRENT, j]
        d.points[TRIAL, j] = proximal_step(
            penalty, j, coef, correlation, step * d.scale[j], d.subgradient
        )
    d.points[TRIAL, p] = d.points[CURRENT, p] + 2 * step * d.scale[p] * d.evaluations[CURRENT, p]


@inline
def _adapt(d: Descent, penalty: Penalty) -> bool:
    """Backtracking and adaptive restart. Return whether the trial point stands.

    A step t is safe if the curvature along its move is at most 1 / (2t). One that met more is
    shortened and tried again. Momentum is dropped then, and also when it points uphill.
    """
    p = len(penalty.low)
    push = momentum(d.pace["streak"])
    curvature = norm = alignment = 0.0
    for j in range(p):
        if d.scale[j] > 0:
            move = d.points[TRIAL, j] - ahead(d.points, j, push)
            response = ahead(d.evaluations, j, push) - d.evaluations[TRIAL, j]
            curvature += move * (response + penalty.l2 * penalty.l2_weights[j] * move)
            norm += move * move / d.scale[j]
            alignment += move * (d.points[TRIAL, j] - d.points[CURRENT, j]) / d.scale[j]
    always_safe = 0.5 / p  # no eigenvalue of a unit-diagonal Gram matrix exceeds p
    too_long = 2 * d.pace["step"] * curvature > 1.001 * norm and d.pace["step"] > always_safe
    if too_long:
        d.pace["step"] = max(0.45 * norm / curvature, always_safe)  # a tenth under the limit
    d.pace["streak"] = 0.0 if too_long or alignment < 0 else d.pace["streak"] + 1
    return not too_long


@inline
def _accept(d: Descent, penalty: Penalty) -> None:
    if d.accelerated:
        if not _adapt(d, penalty):
            return
        copy_point(d.points, d.evaluations, CURRENT, PREVIOUS)
    copy_point(d.points, d.evaluations, TRIAL, CURRENT)


@inline
def copy_point(points: Array, evaluations: Array, source: int, target: int) -> None:
    for j in range(points.shape[1]):
        points[target, j] = points[source, j]
        evaluations[target, j] = evaluations[source, j]
    evaluations[target, -1] = evaluations[source, -1]


@kernel
def record(
    trace: Trace, row: int, penalty: Penalty, point: Array, evaluation: Array, subgradient: bool
) -> None:
    """Write a point, with its loss, objective and gradient, to a row of `trace`."""
    _record(trace, row, penalty, point, evaluation, subgradient)


@kernel
def propose(d: Descent, penalty: Penalty) -> None:
    """Write the trial point. The caller evaluates it, then calls `accept`."""
    _propose(d, penalty)


@kernel
def accept(d: Descent, penalty: Penalty) -> None:
    """Move to the trial point, unless its step proved too long."""
    _accept(d, penalty)


@kernel
def descend(rows: WeightedRows, d: Descent, penalty: Penalty, steps: int, trace: Trace) -> None:
    """Take this many steps: record, propose, evaluate and accept."""
    point = d.points[CURRENT]
    evaluation = d.evaluations[CURRENT]
    trial = d.points[TRIAL]
    trial_evaluation = d.evaluations[TRIAL]
    scratch = np.empty(rows.data.block + len(point))
    for row in range(steps):
        _record(trace, row, penalty, point, evaluation, d.subgradient)
        _propose(d, penalty)
        evaluate(rows.data, (0, rows.n), trial, trial_evaluation, scratch)
        for j in range(len(evaluation) if rows.share != 1 else 0):
            trial_evaluation[j] *= rows.share
        _accept(d, penalty)
