"""Newton's method along a path of penalties, on all columns or on a working set.

A round is that of `lasso/working_set`: add the columns that look likely to enter, solve a batch of
penalties on those alone, and check all other columns at all those penalties in one pass. The set,
and the last two solutions, are handed on to the next round.
"""

from typing import NamedTuple

import numpy as np

from fastreg._data.evaluation import Models, Point
from fastreg._kernels.active_set import OPTIMAL, REPORT, Limits
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.penalty import Penalty
from fastreg._planning import planner
from fastreg._planning.routes import Plan, Route
from fastreg._planning.tolerances import NEWTON_PATH_SLACK, SETTLED_MOVE
from fastreg._runtime import threads
from fastreg._runtime.progress import Progress
from fastreg._runtime.thread_limits import thread_count
from fastreg._solvers.glm.gram_newton import GramNewton
from fastreg._solvers.glm.model import Model
from fastreg._solvers.glm.newton import newton
from fastreg._solvers.glm.sweeps import NewtonBySweeps
from fastreg._solvers.lasso.anderson_cd import MOST_THREADS
from fastreg._solvers.lasso.gram_active_set import Batch
from fastreg._solvers.lasso.screen import Screen
from fastreg._solvers.problem import SolverOptions
from fastreg._solvers.solution import Solution
from fastreg._types import Array, dot, reciprocal

WIDEST_ROUND = 3.0  # its first l1 over its last
# Where a support can have many columns, a first penalty that more than a few would enter at is
# approached by halves. Each of those is solved only roughly.
FEW_COLUMNS, MANY_COLUMNS = 50, 500
ROUGH_SLACK = 1e-2


class Ending(NamedTuple):
    """A path ends with the first fit that passes one of these."""

    max_features: int = planner.NEVER
    least_loss: float = -np.inf

    def is_met(self, support: int, loss: float) -> bool:
        return support >= self.max_features or loss < self.least_loss


def _easy_l1(model: Model, correlation: Array) -> float:
    """A penalty at which few columns would enter, or zero if every penalty is like that."""
    weights = model.problem.penalty_shape.l1_weights
    if min(model.data.n, model.data.p) < MANY_COLUMNS:
        return 0.0
    entering_at = 2 * np.abs(correlation) * reciprocal(weights, weights > 0)
    return float(np.sort(entering_at)[-FEW_COLUMNS])


def _clear_if_empty(model: Model, solution: Solution, penalty: Penalty, slack: float) -> None:
    """Zero the first fit's penalised coefficients, if they are tiny and it is optimal without them.

    A column that ties at the top of a grid can enter while the unpenalised ones settle.
    """
    thresholds = penalty.l1 / 2 * penalty.l1_weights
    traces = solution.coef[0] * (thresholds > 0)
    move = dot(np.abs(traces), model.problem.centred.sd)
    if model.problem.bounds is not None or not 0 < move <= SETTLED_MOVE:
        return
    point = model.point_of(solution)
    cleared = model.evaluate(model.centre, Point.of(point.coef - traces, point.offset))
    if np.all(np.abs(cleared.correlation) <= (1 + slack) * thresholds, where=thresholds > 0):
        solution.intercept[0] += dot(traces, model.centre)
        solution.coef[0] -= traces


class NewtonPath:
    def __init__(self, model: Model, plan: Plan, start: Point, ending: Ending) -> None:
        self._model = self._inside = model
        self._ending = ending
        self._screen = None
        self._easy_l1 = 0.0
        if plan.routes[0] is Route.NEWTON_WORKING_SET:
            correlation = model.evaluate(model.centre, start).correlation
            y_sd = model.null.mean_variance**0.5
            self._screen = Screen(model.problem, 0, plan, start.coef, correlation, y_sd)
            self._easy_l1 = _easy_l1(model, correlation)
        self._recent = [Point.of(start.coef[self._columns], start.offset)]
        self._recent_l1: list[float] = []  # of those that are solutions
        self._on_gram: GramNewton | None = None

    @property
    def _columns(self) -> Array:
        return self._screen.columns if self._screen else np.arange(self._model.data.p)

    def solve(self, l1: Array, l2: Array, slack: float) -> Solution:
        """The fits up to the ending, or up to a penalty that it cannot solve. There may be none.

        `slack` is the share of an L1 threshold by which a KKT condition may fail.
        """
        self._approach(l1[0], l2[0])
        solution = self._follow(l1, l2, slack)
        if len(solution.coef):
            _clear_if_empty(self._model, solution, self._model.problem.penalty(l1[0], l2[0]), slack)
        return solution

    def _approach(self, l1: float, l2: float) -> None:
        """Steps from zero straight to a small penalty overshoot, and churn the support."""
        halvings = int(np.log2(max(self._easy_l1 / l1, 1))) if l1 else 0
        if halvings > 1:
            self._follow(l1 * 2.0 ** np.arange(halvings, 0, -1), np.full(halvings, l2), ROUGH_SLACK)

    def _follow(self, l1: Array, l2: Array, slack: float) -> Solution:
        model = self._model
        coef = np.zeros((len(l1), model.data.p))
        intercept = np.zeros(len(l1))
        reports = np.zeros(len(l1), REPORT)
        whole = Batch(l1, l2, Limits(planner.NEVER, self._ending.max_features), reports)
        done = 0
        is_over = False
        with Progress("path" if len(l1) > 1 else "newton", len(l1)) as progress:
            while done < len(l1) and not is_over:
                rows = slice(done, done + self._round_length(l1[done:]))
                points, is_over = self._round(whole.on(rows), slack)
                reached = slice(done, done + len(points))
                coef[reached, self._columns] = points[:, :-1]
                intercept[reached] = self._inside.intercepts(points)
                done = reached.stop
                progress.advance(len(points))
        solution = Solution.direct(
            coef[:done], intercept[:done], np.maximum(reports["loss"][:done], 0)
        )
        solution.n_iter = reports["iterations"][:done].copy()
        solution.columns = self._columns if self._screen else None
        return solution

    def _round_length(self, l1: Array) -> int:
        """Penalties that lie far beyond the first would be solved on too few columns, in vain."""
        if self._screen is None:
            return len(l1)
        most = planner.penalties_per_newton_round(self._model.problem.profile, len(self._columns))
        return int(np.count_nonzero(l1[:most] * WIDEST_ROUND >= l1[0]))

    def _round(self, batch: Batch, slack: float) -> tuple[Array, bool]:
        """The points that are final, and whether the path ends there."""
        self._grow(batch.l1[-1])
        points, gave_up = self._solve_inside(batch, slack)
        sound = len(points)
        if self._screen and sound:
            model = self._model
            targets = np.full(sound, model.likelihood.target)
            coefs = np.ascontiguousarray(points[:, :-1])
            models = Models(
                coefs, points[:, -1], model.centre, targets, self._columns, model.likelihood
            )
            state = self._screen.cache.evaluate_models(models)
            sound = self._screen.count_sound(state, coefs, batch.l1[:sound])
        self._hand_on(points, batch.l1, sound)
        if sound < len(points):
            return points[:sound], False
        last = batch.reports[sound - 1]
        return points, gave_up or self._ending.is_met(last["support"], last["loss"])

    def _hand_on(self, points: Array, l1: Array, sound: int) -> None:
        """After a miss, the violated point is the best start, and nothing can be predicted."""
        if sound < len(points):
            self._recent = [Point(points[sound])]
            self._recent_l1 = []
        elif sound:
            self._recent = [*self._recent, *map(Point, points[-2:])][-2:]
            self._recent_l1 = [*self._recent_l1, *l1[:sound].tolist()][-2:]

    def _grow(self, l1: float) -> None:
        if self._screen is None:
            return
        added = self._screen.grow(l1, int(np.count_nonzero(self._recent[-1].coef)))
        if added or self._inside is self._model:
            padding = np.zeros(added)
            self._recent = [Point.of(np.append(p.coef, padding), p.offset) for p in self._recent]
            self._inside = self._model.on_columns(self._columns, self._screen.cache.source())
            self._on_gram = None

    def _solve_inside(self, batch: Batch, slack: float) -> tuple[Array, bool]:
        """On the working set. Plain Newton steps take a penalty that the quicker ways give up."""
        inside = self._inside
        points, gave_up = self._by_a_quick_way(batch, slack)
        at = len(points)
        if not (gave_up and batch.l1[at] > 0):
            return points, gave_up
        self._on_gram = None
        penalty = inside.problem.penalty(batch.l1[at], batch.l2[at])
        start = Point(points[-1]) if at else self._recent[-1]
        found = newton(inside, penalty, start, SolverOptions())
        if not found.converged[0]:
            return points, True
        coef = found.coef[0]
        batch.reports[at] = OPTIMAL, found.n_iter[0], np.count_nonzero(coef), found.loss[0], 0, 0
        return np.vstack([points, inside.point_of(found).packed]), False

    def _by_a_quick_way(self, batch: Batch, slack: float) -> tuple[Array, bool]:
        """A Gram matrix takes a round on which sweeps crawl. The next round tries them again."""
        inside = self._inside
        patience = planner.sweeps_before_hessian(inside.problem.profile) if self._screen else 0
        if patience:
            sweeps = NewtonBySweeps(inside, max(slack, NEWTON_PATH_SLACK), patience)
            points, gave_up = self._by_sweeps(sweeps, batch)
            if patience == planner.NEVER:  # there is no Gram matrix to fall back on
                return points, gave_up
            if len(points):
                return points, False
        self._on_gram = self._on_gram or GramNewton(inside, self._ending.least_loss)
        return self._on_gram.solve(self._recent, self._recent_l1, batch, slack)

    def _by_sweeps(self, sweeps: NewtonBySweeps, batch: Batch) -> tuple[Array, bool]:
        known = [point.packed for point in self._recent[-max(len(self._recent_l1), 1) :]]
        last, trend = known[-1], known[-1] - known[0]
        points = np.empty((len(batch.l1), len(last)))
        in_lanes = planner.has_lanes(self._inside.problem.profile)
        width = LANES if in_lanes else min(thread_count(), MOST_THREADS)
        for rows in threads.slices(0, len(points), width):
            found = sweeps.solve(last, trend, batch.on(rows), in_lanes)
            for at, point in enumerate(found, rows.start):
                if point is None:
                    return points[:at], True
                points[at] = point.packed
                if self._ending.is_met(batch.reports[at]["support"], batch.reports[at]["loss"]):
                    return points[: at + 1], False
                trend = point.packed - last if at or self._recent_l1 else trend
                last = point.packed
        return points, False
