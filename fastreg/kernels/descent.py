"""Proximal gradient steps, plain or accelerated, and the record of an iteration.

A point is the coefficients followed by the offset; see `gradient` for its evaluation.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .compile import inline, kernel
from .gradient import Rows, evaluate
from .penalty import Penalty, clip, cost, soft_threshold

CURRENT, PREVIOUS, TRIAL = 0, 1, 2
STEP, STREAK = 0, 1


class Trace(NamedTuple):
    """A row for each iteration. An array with no rows is not recorded."""

    loss: Array
    objective: Array
    coef: Array
    gradient: Array


class Descent(NamedTuple):
    points: Array  # current, previous and trial
    evaluations: Array  # of the same three
    scale: Array  # each coordinate's share of the step
    pace: Array  # the step, and the number of steps since momentum was last dropped
    accelerated: bool
    subgradient: bool


@inline
def _sign(value: float) -> float:
    return 1.0 if value > 0 else -1.0 if value < 0 else 0.0


@inline
def slope(penalty: Penalty, j: int, coef: float, correlation: float, subgradient: bool) -> float:
    """The gradient that a step follows."""
    smooth = 2 * (penalty.l2 * penalty.l2_weights[j] * coef - correlation)
    return smooth + penalty.l1 * penalty.l1_weights[j] * _sign(coef) if subgradient else smooth


@inline
def take_step(
    penalty: Penalty, j: int, coef: float, correlation: float, step: float, subgradient: bool
) -> float:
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
def _ahead(history: Array, j: int, momentum: float) -> float:
    """Extrapolate a point, or its correlations, which are linear in it."""
    return history[CURRENT, j] + momentum * (history[CURRENT, j] - history[PREVIOUS, j])


@inline
def _propose(d: Descent, penalty: Penalty) -> None:
    p, step, momentum = len(penalty.low), d.pace[STEP], d.pace[STREAK] / (d.pace[STREAK] + 3)
    for j in range(p):
        coef, correlation = d.points[CURRENT, j], d.evaluations[CURRENT, j]
        if d.accelerated:
            coef, correlation = _ahead(d.points, j, momentum), _ahead(d.evaluations, j, momentum)
        d.points[TRIAL, j] = take_step(
            penalty, j, coef, correlation, step * d.scale[j], d.subgradient
        )
    d.points[TRIAL, p] = d.points[CURRENT, p] + 2 * step * d.scale[p] * d.evaluations[CURRENT, p]


@inline
def _adapt(d: Descent, penalty: Penalty) -> bool:
    """Shorten the step if it met more curvature than it allows, and drop momentum that turned."""
    p, momentum = len(penalty.low), d.pace[STREAK] / (d.pace[STREAK] + 3)
    curvature = norm = alignment = 0.0
    for j in range(p):
        if d.scale[j] > 0:
            move = d.points[TRIAL, j] - _ahead(d.points, j, momentum)
            response = _ahead(d.evaluations, j, momentum) - d.evaluations[TRIAL, j]
            curvature += move * (response + penalty.l2 * penalty.l2_weights[j] * move)
            norm += move * move / d.scale[j]
            alignment += move * (d.points[TRIAL, j] - d.points[CURRENT, j]) / d.scale[j]
    safe = 0.5 / p  # no eigenvalue of a unit-diagonal Gram matrix exceeds p
    too_long = 2 * d.pace[STEP] * curvature > 1.001 * norm and d.pace[STEP] > safe
    if too_long:
        d.pace[STEP] = max(0.45 * norm / curvature, safe)
    d.pace[STREAK] = 0.0 if too_long or alignment < 0 else d.pace[STREAK] + 1
    return not too_long


@inline
def _accept(d: Descent, penalty: Penalty) -> None:
    if d.accelerated:
        if not _adapt(d, penalty):
            return
        _copy(d, CURRENT, PREVIOUS)
    _copy(d, TRIAL, CURRENT)


@inline
def _copy(d: Descent, source: int, target: int) -> None:
    for j in range(d.points.shape[1]):
        d.points[target, j] = d.points[source, j]
        d.evaluations[target, j] = d.evaluations[source, j]
    d.evaluations[target, -1] = d.evaluations[source, -1]


@kernel
def record(
    trace: Trace, row: int, penalty: Penalty, point: Array, evaluation: Array, subgradient: bool
) -> None:
    _record(trace, row, penalty, point, evaluation, subgradient)


@kernel
def propose(d: Descent, penalty: Penalty) -> None:
    """Write the trial point. The caller evaluates it, then calls `accept`."""
    _propose(d, penalty)


@kernel
def accept(d: Descent, penalty: Penalty) -> None:
    _accept(d, penalty)


@kernel
def descend(
    data: Rows, n: int, share: float, d: Descent, penalty: Penalty, steps: int, trace: Trace
) -> None:
    """Take `steps` steps, on data whose total weight is `1 / share`."""
    point, evaluation = d.points[CURRENT], d.evaluations[CURRENT]
    trial, trial_evaluation = d.points[TRIAL], d.evaluations[TRIAL]
    scratch = np.empty(data.block + len(point))
    for row in range(steps):
        _record(trace, row, penalty, point, evaluation, d.subgradient)
        _propose(d, penalty)
        evaluate(data, (0, n), trial, trial_evaluation, scratch)
        for j in range(len(evaluation) if share != 1 else 0):
            trial_evaluation[j] *= share
        _accept(d, penalty)
