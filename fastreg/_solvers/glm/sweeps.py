"""Newton steps by coordinate descent, where a Gram matrix would outgrow the working set."""

from dataclasses import dataclass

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
ROUNDING = 256 * EPS  # of a correlation, in units of its column's spread


@dataclass(frozen=True)
class NewtonBySweeps:
    model: Model
    slack: float  # the share of an L1 threshold by which a condition may fail
    patience: int  # sweeps, after which it gives a penalty up

    def solve(self, last: Array, trend: Array, batch: Batch, in_lanes: bool) -> list[Point | None]:
        """A few penalties at once, each started further along the `trend` from the `last` point.

        A sweep cannot be shared out, so each lane of a vector, or else each thread, takes one.
        """
        problem = self.model.problem
        starts = last + np.arange(1, len(batch.l1) + 1)[:, None] * trend
        starts[:, :-1] = kept_to_pattern(starts[:, :-1], last[:-1], problem.penalty_shape)
        if in_lanes:
            lanes = NewtonInLanes(self.model, batch.l1, batch.l2, self.patience)
            starts = lanes.refine(starts, self._scales(batch.l1.min()), self.slack / 2)
            batch.reports["iterations"] += lanes.steps
            if lanes.sweeps_left <= 0:
                return [None]

        def solve_one(at: int) -> Point | None:
            penalty = problem.penalty(batch.l1[at], batch.l2[at])
            return self._take_steps(penalty, Point(starts[at]), batch.reports[at])

        return threads.mapped(solve_one, range(len(starts)))

    def _take_steps(self, penalty: Penalty, start: Point, report: np.void) -> Point | None:
        """The solution at one penalty, or None if the steps do not reach it."""
        model = self.model
        state = model.state_at(start)
        sweeps_left = self.patience
        for _ in range(MOST_STEPS):
            violation = self._violation(penalty, state)
            if violation <= self.slack:
                report["outcome"] = OPTIMAL
                report["support"] = np.count_nonzero(state.point.coef)
                report["loss"] = state.evaluation.loss
                return state.point
            if sweeps_left <= 0:
                break
            # Steps converge quadratically, so asking for more than the square would be wasted.
            goal = max(min(FORCING, violation**0.5 / 3) * min(violation, 1), self.slack / 2)
            working = model.working_problem(state)
            coef, sweeps = _sweep(working, penalty, state, goal, min(sweeps_left, MOST_SWEEPS))
            step = model.step_to(state, working, coef, penalty)
            state, has_moved = model.line_search(penalty, state, step)
            report["iterations"] += 1
            sweeps_left -= sweeps
            if not has_moved:
                break
        return None

    def _violation(self, penalty: Penalty, state: State) -> float:
        """The largest KKT residual, as a share of its scale, with the columns centred or not."""
        model = self.model
        sd = model.problem.centred.sd
        evaluation = state.evaluation
        residuals = optimality.kkt_residuals(penalty, state.point.coef, evaluation.correlation, sd)
        of_intercept = abs(evaluation.mean_residual) * model.problem.intercept - 64 * EPS
        largest = np.maximum(np.abs(residuals), of_intercept * (np.abs(model.centre) + sd))
        return float(np.max(largest / self._scales(penalty.l1), where=sd > 0, initial=0.0))

    def _scales(self, l1: float) -> Array:
        """What each column's KKT residual is measured against: its threshold, if it has one."""
        problem = self.model.problem
        thresholds = l1 / 2 * problem.penalty_shape.l1_weights
        floors = np.where(thresholds > 0, ROUNDING / self.slack, NEWTON_ACCURACY**0.5)
        return np.asarray(
            thresholds + floors * self.model.null.mean_variance * problem.centred.sd + TINY
        )


def _sweep(
    working: WorkingProblem, penalty: Penalty, state: State, slack: float, most: int
) -> tuple[Array, int]:
    """The solution of the working problem, and the sweeps that it took."""
    problem = working.problem
    centred = problem.centred
    view = problem.data.column_view(0, centred.centre, centred.y_centre[0])
    sweeps = AndersonCD(view, centred.sd, float(centred.yy[0]), None, slack, planner.NEVER)
    l1, l2 = np.array([[penalty.l1], [penalty.l2]]) / working.mean_variance
    batch = Batch(l1, l2, Limits(most, planner.NEVER), np.zeros(1, REPORT))
    coef = state.point.coef.copy()
    return sweeps.solve(penalty, coef, 0 * coef, batch)[0], int(batch.reports["iterations"][0])
