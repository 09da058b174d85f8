"""Conjugate gradients, FISTA and SVRG on a small problem, with their stopping rule compiled.

The problem must be well-conditioned, so that its factor bounds the gap as `stopping` explains.
Points are about the centre, where the best offset is zero.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels import conjugate, full_batch, minibatch, optimality, svrg
from fastreg._kernels.full_batch import CURRENT, PACE, TRIAL, Descent, Trace, WeightedRows
from fastreg._kernels.gradient import SQUARES, ByMoments, evaluate
from fastreg._kernels.jit.compile import allocating, as_helper, helper, kernel
from fastreg._kernels.linalg.storage import DenseRows, row_dot, vector_dot
from fastreg._kernels.optimality import kkt_residual, steps_between_tests
from fastreg._kernels.penalty import Penalty, clip, cost
from fastreg._kernels.small.least_squares import factor, solve_factored
from fastreg._kernels.small.workspace import (
    CENTRE,
    RECORD,
    Outcome,
    Workspace,
    best_intercept,
    is_legible,
    parts,
    penalty_at,
)
from fastreg._planning.tolerances import ONE_STEP_CONDITION
from fastreg._types import Array

PACE_ITEMS = PACE.itemsize // 8
MOST_STEPS = 100_000

_descend = as_helper(full_batch.descend)
_epoch = as_helper(minibatch.epoch)
_shuffled = as_helper(minibatch.shuffled)
_advance = as_helper(conjugate.advance)
_turn = as_helper(conjugate.turn)
_set_anchor = as_helper(svrg.set_anchor)
_accept_or_undo = as_helper(svrg.accept_or_undo)


class Rule(NamedTuple):
    """When to stop, as plain numbers. Python passes it as a plain tuple."""

    l1: float
    l2: float
    tol: float
    smallest: float  # singular value of the factor in the workspace


@kernel
def prepare(work: Array, p: int, l2: float, rounding: float) -> tuple[float, float]:
    """As `factor`, with a smallest singular value of zero for any ill-conditioned problem."""
    smallest, largest = factor(parts(work, p), l2, rounding)
    return smallest if largest < ONE_STEP_CONDITION * smallest else 0.0, largest


@allocating
def _moments(w: Workspace) -> ByMoments:
    no_mean = w.scratch[1][: len(w.sd)]
    for j in range(len(no_mean)):
        no_mean[j] = 0.0
    return ByMoments(w.gram, w.xy, w.y_sd**2, no_mean, 0.0, 0)


@helper
def _judge(
    w: Workspace, penalty: Penalty, rule: Rule, point: Array, evaluation: Array, done: int
) -> Outcome:
    """Test a point as `StoppingRule` does, and leave its coefficients in `w.coef`."""
    loss = evaluation[SQUARES]
    residuals = w.scratch[2]
    step = w.scratch[3]
    penalty_cost = 0.0
    for j in range(len(w.sd)):
        w.coef[j] = point[j]
        step[j] = residuals[j] = kkt_residual(penalty, j, point[j], evaluation[j])
        penalty_cost += cost(penalty, j, point[j])
    solve_factored(w, step)
    decrement = vector_dot(residuals[: len(w.sd)], step)
    objective = loss + penalty_cost
    allowed = optimality.allowed_gap(rule.tol, objective, w.y_sd**2)
    gap = optimality.duality_gap_within_kernels(penalty, w.coef, evaluation, loss, w.sd, 0.0)
    if not (gap <= allowed or optimality.FACTOR_MARGIN * decrement <= allowed):
        return False, done, 0.0, 0.0, 0.0, 0.0
    error = optimality.rounding_error(w.coef, w.sd, w.y_sd)
    gap = min(gap, optimality.curvature_gap(decrement, error, rule.smallest))
    gap += optimality.hidden_gap(objective, optimality.scaled_size(w.coef, w.sd), w.y_sd)
    loss = loss if is_legible(w, w.coef, loss) else np.nan
    return True, done, best_intercept(w.gram, w.coef), loss, penalty_cost, gap


@allocating
def _start(w: Workspace, penalty: Penalty, points: Array, evaluations: Array, scale: Array) -> None:
    """Put every point at rest with its evaluation, and give each column its scale for a step."""
    p = len(w.sd)
    for row in range(len(points)):
        for j in range(p):
            points[row, j] = clip(penalty, j, 0.0)
        points[row, p] = 0.0
        evaluate(_moments(w), (0, 1), points[row], evaluations[row], scale)
    for j in range(p):
        scale[j] = w.scale[j] ** 2
    scale[p] = 0.0


@kernel
def conjugate_gradients(work: Array, p: int, given: tuple[float, float, float, float]) -> Outcome:
    w = parts(work, p)
    rule = Rule(*given)
    penalty = penalty_at(work, p, rule.l1, rule.l2)
    points = np.empty((1, p + 1))
    evaluations = np.empty((1, p + 2))
    scale = np.empty(p + 1)
    _start(w, penalty, points, evaluations, scale)
    point = points[0]
    vectors = np.empty((4, p))
    residual, scaled, direction, product = vectors[0], vectors[1], vectors[2], vectors[3]
    for j in range(p):
        residual[j] = w.xy[j]
        direction[j] = 0.0
    square = 0.0
    for done in range(10 * p + 10):
        outcome = _judge(w, penalty, rule, point, evaluations[0], done)
        if outcome[0]:
            break
        for j in range(p):
            scaled[j] = scale[j] * residual[j]
        square = _turn(direction, scaled, residual, square)
        for j in range(p):
            ridge = penalty.l2 * penalty.l2_weights[j]
            product[j] = row_dot(w.gram, j, p, direction) + ridge * direction[j]
        _advance(direction, product, residual, point)
        evaluate(_moments(w), (0, 1), point, evaluations[0], scale)
    return outcome


@kernel
def fista(
    work: Array, p: int, given: tuple[float, float, float, float], steps_per_test: int
) -> Outcome:
    w = parts(work, p)
    rule = Rule(*given)
    penalty = penalty_at(work, p, rule.l1, rule.l2)
    pace = work[RECORD][:PACE_ITEMS].view(PACE)[0]
    pace["step"] = full_batch.FIRST_STEP
    pace["streak"] = 0.0
    d = Descent(np.empty((3, p + 1)), np.empty((3, p + 2)), np.empty(p + 1), pace, True, False)
    _start(w, penalty, d.points, d.evaluations, d.scale)
    rows = WeightedRows(_moments(w), 1, 1.0)
    no_trace = Trace(w.xy[:0], w.xy[:0], work[:0], work[:0])
    done = 0
    while True:
        outcome = _judge(w, penalty, rule, d.points[CURRENT], d.evaluations[CURRENT], done)
        if outcome[0] or done >= MOST_STEPS:
            return outcome
        count = steps_between_tests(done, steps_per_test)
        _descend(rows, d, penalty, count, no_trace)
        done += count


@kernel
def begin_svrg(work: Array, p: int, points: Array, evaluations: Array, scale: Array) -> None:
    _start(parts(work, p), penalty_at(work, p, 0.0, 0.0), points, evaluations, scale)


@kernel
def svrg_epoch(
    work: Array,
    given: tuple[float, float, float, float],
    state: tuple[Array, Array, Array, Array],
    data: tuple[Array, Array, Array, Array],
    batch_size: int,
    done: int,
) -> Outcome:
    """One epoch, and its test. `state` holds the fields of an `svrg.State`.

    `data` holds X by rows, each row's weight, the rows to visit, and a random number for each.
    """
    values, weights, rows, uniform = data
    p = values.shape[1]
    w = parts(work, p)
    rule = Rule(*given)
    penalty = penalty_at(work, p, rule.l1, rule.l2)
    s = svrg.State(*state)
    X = DenseRows(values, work[CENTRE][:p])
    visits = minibatch.Visits(
        X, w.xy[:0], w.xy[:0], weights, _shuffled(rows, uniform), batch_size, 2
    )
    _set_anchor(s)
    _epoch(visits, svrg.steps_of(s), penalty, s.points[TRIAL])
    evaluate(_moments(w), (0, 1), s.points[TRIAL], s.evaluations[TRIAL], w.correlation)
    _accept_or_undo(s, penalty)
    return _judge(w, penalty, rule, s.points[CURRENT], s.evaluations[CURRENT], done)
