"""Newton steps by coordinate descent, where a Gram matrix would outgrow the working set."""

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._kernels import optimality
from fastreg._kernels.active_set import OPTIMAL, REPORT, Limits
from fastreg._kernels.penalty import Penalty
from fastreg._planning import planner
from fastreg._planning.tolerances import EPS, NEWTON_ACCURACY, TINY
from fastreg._runtime import threads
from fastreg._solvers.glm.lanes import NewtonInLanes
from fastreg._solvers.glm.model import Model, State, WorkingProblem
from fastreg._solvers.lasso.anderson_cd import AndersonCD, kept_to_pattern
from fastreg._solvers.lasso.gram_active_set import Batch
from fastreg._types import Array

FORCING = 0.01  # the share of the present violation that a step may leave
MOST_SWEEPS = 1000  # in a step
MOST_STEPS = 30


def solve_by_sweeps(
    model: Model, last: Array, trend: Array, slack: float, batch: Batch, in_lanes: bool
) -> list[Point | None]:
    """A few penalties at once, each started further along the `trend` from the `last` point.

    A sweep cannot be shared out, so each lane of a vector, or else each thread, takes a penalty.
    """
    starts = last + np.arange(1, len(batch.l1) + 1)[:, None] * trend
    starts[:, :-1] = kept_to_pattern(starts[:, :-1], last[:-1], model.problem.penalty_shape)
    if in_lanes:
        scales = _scales(model, batch.l1.min())
        starts = NewtonInLanes(model, batch.l1, batch.l2).refine(starts, scales, slack / 2)

    def solve_one(at: int) -> Point | None:
        penalty = model.problem.penalty(batch.l1[at], batch.l2[at])
        return _newton_by_sweeps(model, penalty, Point(starts[at]), slack, batch.reports[at])

    return threads.mapped(solve_one, range(len(starts)))


def _newton_by_sweeps(
    model: Model, penalty: Penalty, start: Point, slack: float, report: np.void
) -> Point | None:
    """The solution at one penalty, or None if the steps do not reach it."""
    state = model.state_at(start)
    for steps in range(MOST_STEPS):
        violation = _violation(model, penalty, state)
        if violation <= slack:
            report["outcome"] = OPTIMAL
            report["iterations"] = steps
            report["support"] = np.count_nonzero(state.point.coef)
            report["loss"] = state.evaluation.loss
            return state.point
        # Steps converge quadratically, so asking for more than the square would be wasted.
        goal = max(min(FORCING, violation**0.5 / 3) * min(violation, 1), slack / 2)
        step = model.step_to(state, *_sweep(model, penalty, state, goal), penalty)
        state, has_moved = model.line_search(penalty, state, step)
        if not has_moved:
            break
    return None


def _violation(model: Model, penalty: Penalty, state: State) -> float:
    """The largest KKT residual, as a share of its threshold, with the columns centred or not."""
    sd = model.problem.centred.sd
    evaluation = state.evaluation
    residuals = optimality.kkt_residuals(penalty, state.point.coef, evaluation.correlation, sd)
    of_intercept = abs(evaluation.mean_residual) * model.problem.intercept - 64 * EPS
    largest = np.maximum(np.abs(residuals), of_intercept * (np.abs(model.centre) + sd))
    return float(np.max(largest / _scales(model, penalty.l1), where=sd > 0, initial=0.0))


def _scales(model: Model, l1: float) -> Array:
    """What each column's KKT residual is measured against: its threshold, if it has one."""
    unthresholded = NEWTON_ACCURACY**0.5 * model.null.mean_variance * model.problem.centred.sd
    return l1 / 2 * model.problem.penalty_shape.l1_weights + unthresholded + TINY


def _sweep(
    model: Model, penalty: Penalty, state: State, slack: float
) -> tuple[WorkingProblem, Array]:
    working = model.working_problem(state)
    problem = working.problem
    centred = problem.centred
    view = problem.data.column_view(0, centred.centre, centred.y_centre[0])
    sweeps = AndersonCD(view, centred.sd, float(centred.yy[0]), None, slack, planner.NEVER)
    l1, l2 = np.array([[penalty.l1], [penalty.l2]]) / working.mean_variance
    batch = Batch(l1, l2, Limits(MOST_SWEEPS, planner.NEVER), np.zeros(1, REPORT))
    coef = state.point.coef.copy()
    return working, sweeps.solve(penalty, coef, 0 * coef, batch)[0]
