"""The working-set method, behind every fit with an L1 penalty or bounds.

Most coefficients are zero, so most columns need only be checked. A *round* does this:

1. `screen` adds the columns that look likely to enter.
2. An inner solver finds the optimum on those columns alone, at a batch of penalties.
3. One pass checks the KKT conditions of all other columns, at all those penalties.

The solutions up to the first violation are final, and the next round starts from there. When the
whole Gram matrix is cheap or sparse, the working set is all columns, and steps 1 and 3 fall away.
"""

from typing import Any

import numpy as np

from fastreg._data.evaluation import Evaluation
from fastreg._kernels import optimality
from fastreg._kernels.active_set import EXHAUSTED, OPTIMAL, REPORT, STALLED, Limits
from fastreg._planning import costs, planner, tolerances
from fastreg._planning.routes import Plan, Route
from fastreg._runtime.progress import Progress
from fastreg._solvers.direct.unpenalised import Unpenalised
from fastreg._solvers.iterative.driver import Iteration, Start, iterate
from fastreg._solvers.lasso.anderson_cd import AndersonCD
from fastreg._solvers.lasso.gram_active_set import MAX_ITER, Batch, GramActiveSet
from fastreg._solvers.lasso.ill_conditioned import solve_again
from fastreg._solvers.lasso.lane_cd import LaneCD
from fastreg._solvers.lasso.screen import OutgrownError, Screen
from fastreg._solvers.problem import Problem, SolverOptions, has_cancelled
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array, filled, row_dots


def solve_lasso(
    problem: Problem, plan: Plan, l1: float, l2: float, options: SolverOptions
) -> Solution | None:
    """One fit of every target, or None if a working set outgrows the plan's limit."""
    problem = problem.with_gram(plan.gram)
    if options.needs_iterations:
        return iterate(_RecordedRounds, plan.routes[0], problem, (l1, l2), options)
    engines = (WorkingSet(problem, plan, target, options) for target in range(problem.data.k))
    try:
        return Solution.stack([engine.solve(np.array([l1]), np.array([l2])) for engine in engines])
    except OutgrownError:
        return None


class WorkingSet:
    """For one target. The plan's first route picks the kind of set, and any others are forced."""

    def __init__(self, problem: Problem, plan: Plan, target: int, options: SolverOptions) -> None:
        self._unpenalised = Unpenalised(problem, target)
        self._problem = problem = self._unpenalised.held_at_zero()
        self._centred = problem.centred
        self._target = target
        self._y_sd = float(self._centred.yy[target]) ** 0.5
        self._route, *self._forced = plan.routes
        self._tol = options.tol
        self._max_iter = MAX_ITER if options.max_iter is None else options.max_iter
        self._exact = GramActiveSet(self._y_sd)
        self._sweeps_stalled = False
        self._steps: dict[Route, None] = {}  # the other routes that have run, in order
        start = self._start(options)
        takes_all = self._route in (Route.FULL_GRAM, Route.SPARSE_GRAM)
        self._screen = None if takes_all else Screen(problem, target, plan, start)
        self._coef = start[self._columns]  # of the working set, at the last penalty solved
        self._trend = np.zeros(len(self._coef))  # their change from the penalty before

    @property
    def _columns(self) -> Array:
        return self._screen.columns if self._screen else np.arange(self._problem.data.p)

    def _start(self, options: SolverOptions) -> Array:
        problem = self._problem
        start = np.zeros(problem.data.p)
        if options.init is not None:
            given = options.init[self._target].coef * (self._centred.sd > 0)
            counted = options.history or options.max_iter is not None
            # More non-zeros than rows would only slow an exact solve down.
            if counted or np.count_nonzero(given) <= problem.data.n:
                start = given
        return np.clip(start, *problem.bounds) if problem.bounds else start

    def solve(self, l1: Array, l2: Array, max_features: int | None = None) -> Solution:
        """Solve at each penalty, best given from the largest down, until `max_features` are in."""
        p = self._problem.data.p
        coef = np.zeros((len(l1), p))
        reports = np.zeros(len(l1), REPORT)
        limits = Limits(self._max_iter, p + 1 if max_features is None else max_features)
        size = planner.penalties_per_round(self._problem.profile, self._route)
        done = 0
        with Progress("path" if len(l1) > 1 else "cd", len(l1)) as progress:
            while done < len(l1) and not (
                done and reports["support"][done - 1] >= limits.max_features
            ):
                rows = slice(done, done + size)
                final = self._round(Batch(l1[rows], l2[rows], limits, reports[rows]))
                coef[done : done + len(final), self._columns] = final
                done += len(final)
                progress.advance(len(final))
        solution = self._result(coef[:done], reports[:done])
        self._redo_doubtful(solution, reports[:done], l1[:done], l2[:done])
        return self._unpenalised.share_out(solution, filled(done, self._target, np.intp))

    def iterate_once(self, l1: float, l2: float) -> Array:
        """A round with one iteration of the inner solver. Returns all p coefficients."""
        limits = Limits(max_iter=1, max_features=self._problem.data.p + 1)
        self._round(Batch(np.array([l1]), np.array([l2]), limits, np.zeros(1, REPORT)))
        return self._on_all_columns(self._coef)

    def _round(self, batch: Batch) -> Array:
        """Solve a batch on the working set, and return the solutions that are final."""
        if self._screen is None:
            return self._solve_inside(batch)
        support = int(np.count_nonzero(self._coef))
        added = np.zeros(self._screen.grow(batch.l1[-1], support))
        self._coef = np.concatenate([self._coef, added])
        self._trend = np.concatenate([self._trend, added])
        coefs = self._solve_inside(batch)
        state, sound = self._screen.check(coefs, batch.l1[: len(coefs)])
        batch.reports["loss"][: len(coefs)] = (
            state.loss - self._problem.intercept * state.mean_residual**2
        )
        self._trend = (
            coefs[-1] - coefs[-2] if sound == len(coefs) > 1 else np.zeros(len(self._coef))
        )
        if sound < len(coefs):
            if batch.reports["iterations"][sound] >= batch.limits.max_iter:
                self._give_up(batch, sound, coefs[sound], state)
                sound += 1
            batch.reports["iterations"][sound + 1 :] = 0
            self._coef = coefs[min(sound, len(coefs) - 1)].copy()
        return coefs[:sound]

    def _give_up(self, batch: Batch, at: int, coef: Array, state: Evaluation) -> None:
        """Keep a violated solution that has no iterations left, with its gap on all columns."""
        penalty = self._problem.penalty(batch.l1[at], batch.l2[at])
        full = self._on_all_columns(coef)
        batch.reports["outcome"][at] = EXHAUSTED
        batch.reports["gap"][at] = optimality.duality_gap(
            penalty, full, state.correlation[at], state.loss[at], self._centred.sd, 0.0
        )

    def _on_all_columns(self, coef: Array) -> Array:
        full = np.zeros(self._problem.data.p)
        full[self._columns] = coef
        return full

    def _solve_inside(self, batch: Batch) -> Array:
        centred = self._centred
        weights = self._problem.penalty_shape
        if self._route is Route.SPARSE_GRAM:
            return self._sweep_on_gram(batch)
        if self._screen is None:
            assert centred.gram is not None
            return self._exact.solve(
                centred.gram, centred.xy[self._target], centred.sd, weights, self._coef, batch
            )
        if not self._sweeps_stalled and (coefs := self._try_sweeps(batch)) is not None:
            return coefs
        columns = self._columns
        xy = centred.xy[self._target, columns]
        sd = centred.sd[columns]
        return self._exact.solve(
            self._screen.cache.gram(), xy, sd, weights.on(columns), self._coef, batch
        )

    def _sweep_on_gram(self, batch: Batch) -> Array:
        """It raises `OutgrownError` if they stall, since no exact solver is at hand."""
        centred = self._centred
        view = self._problem.sparse_gram.view(centred.xy[self._target], self._y_sd**2)
        slack = tolerances.EXACT_SLACK
        sweeps = LaneCD(view, centred.sd, self._y_sd**2, self._tol, slack, planner.NEVER)
        patience = min(batch.limits.max_iter, costs.LEAST_PATIENCE)
        limited = batch._replace(limits=batch.limits._replace(max_iter=patience))
        coefs = sweeps.solve(self._problem.penalty_shape, self._coef, self._trend, limited)
        if batch.reports["outcome"][len(coefs) - 1] != OPTIMAL:
            raise OutgrownError
        self._trend = coefs[-1] - coefs[max(len(coefs) - 2, 0)]
        return coefs

    def _try_sweeps(self, batch: Batch) -> Array | None:
        """The solutions by sweeps, unless the planner prefers exact solves, or the sweeps stall."""
        assert self._screen is not None
        profile = self._problem.profile
        columns = self._columns
        forced = Route.ANDERSON_CD in self._forced
        view = self._screen.cache.view() if forced or len(columns) > costs.SWEEPS_FROM else None
        if view is None:
            return None
        shape = view.profile(int(np.count_nonzero(self._coef)))
        if not (forced or planner.prefers_sweeps(profile, shape)):
            return None
        newton_after = planner.sweeps_before_newton(profile, shape)
        newton_after = 0 if Route.SEMISMOOTH_NEWTON in self._forced else newton_after
        # On tall data sweeps converge so quickly that they can match an exact solve.
        is_tall = self._route is Route.COVARIANCE_WORKING_SET
        slack = tolerances.EXACT_SLACK if is_tall else tolerances.SWEEP_SLACK
        sd = self._centred.sd[columns]
        in_lanes = planner.sweeps_in_lanes(profile, shape, len(batch.l1), bool(batch.l2.any()))
        sweeps = (LaneCD if in_lanes else AndersonCD)(
            view, sd, self._y_sd**2, self._tol, slack, newton_after
        )
        weights = self._problem.penalty_shape.on(columns)
        patience = min(batch.limits.max_iter, planner.sweeps_before_active_set(shape))
        limited = batch._replace(limits=batch.limits._replace(max_iter=patience))
        coefs = sweeps.solve(weights, self._coef, self._trend, limited)
        self._sweeps_stalled = patience < batch.limits.max_iter and bool(
            batch.reports["outcome"][len(coefs) - 1] != OPTIMAL
        )
        if self._sweeps_stalled:
            self._coef = coefs[0].copy()
        if self._sweeps_stalled and not planner.exact_solves_fit(profile, shape):
            self._sweeps_stalled = False
            coefs = sweeps.solve(weights, self._coef, 0 * self._trend, batch)
        self._exact = GramActiveSet(self._y_sd)  # its factor no longer fits the coefficients
        self._steps[Route.ANDERSON_CD] = None
        if sweeps.used_newton:
            self._steps[Route.SEMISMOOTH_NEWTON] = None
        return None if self._sweeps_stalled else coefs

    def _result(self, coef: Array, reports: Array) -> Solution:
        problem = self._problem
        centred = self._centred
        columns = self._columns
        inside = coef[:, columns] if self._screen else coef
        scaled = np.abs(inside) * centred.sd[columns]
        loss = reports["loss"].copy()
        if self._route is not Route.WORKING_SET:  # the losses came from moments
            cancelled = has_cancelled(loss, self._y_sd**2 + (scaled**2).sum(axis=1))
            if np.count_nonzero(cancelled):
                loss[cancelled] = problem.best_losses(
                    coef[cancelled], np.full(cancelled.sum(), self._target)
                )
        gap = reports["gap"] + optimality.gap_error(scaled.sum(axis=1), self._y_sd)
        return Solution(
            coef,
            centred.y_centre[self._target] - row_dots(inside, centred.centre[columns]),
            np.maximum(loss, 0.0),
            reports["iterations"].copy(),
            (reports["outcome"] != OPTIMAL) * Status.OUT_OF_ITERATIONS.value,
            np.where(np.isfinite(gap), gap, np.nan),
            columns=columns if self._screen else None,
            steps=tuple(self._steps),
        )

    def _redo_doubtful(self, solution: Solution, reports: Array, l1: Array, l2: Array) -> None:
        """Hand the solutions that the Gram matrix may be too coarse for to QR."""
        curvature = reports["curvature"]
        doubtful = (reports["outcome"] == OPTIMAL) & (curvature < tolerances.LEAST_CURVATURE)
        if np.count_nonzero(doubtful) and self._unpenalised.well_conditioned:
            cost = l1 * row_dots(np.abs(solution.coef), self._problem.penalty_shape.l1_weights)
            is_tie: Any = optimality.is_proven_tie  # from Python, it takes arrays
            doubtful &= ~is_tie(curvature, l1, l2, solution.gap, solution.loss + cost)
        # A perfect fit on more columns than the rows can tell apart is one of many, too.
        if np.count_nonzero(doubtful):
            spare = reports["support"] + self._problem.intercept > self._problem.data.n
            perfect = solution.loss <= (tolerances.TEN_DIGITS * self._y_sd) ** 2
            doubtful &= ~(spare & perfect & (l1 + l2 == 0))
        doubtful |= (reports["outcome"] == STALLED) | (Route.ACTIVE_SET_QR in self._forced)
        if np.count_nonzero(doubtful):
            rows = np.flatnonzero(doubtful).tolist()
            penalties = {row: self._problem.penalty(l1[row], l2[row]) for row in rows}
            solve_again(self._problem, self._target, self._columns, penalties, solution)


class _RecordedRounds(Iteration):
    """The working set one iteration at a time, so that each can be recorded or counted."""

    default_tol = tolerances.DESCENT_TOL
    default_max_iter = MAX_ITER

    def __init__(self, start: Start) -> None:
        super().__init__(start, centred=True)
        options = SolverOptions(init=start.options.init, history=True)
        self._engine = WorkingSet(start.problem, Plan((start.route,), ""), start.target, options)
        self.seconds += costs.WORKING_SET_ROUND

    def step(self, count: int) -> None:
        for _ in range(count):
            self.point.coef[:] = self._engine.iterate_once(self.penalty.l1, self.penalty.l2)
        self._evaluation = None
