"""The textbook descent solvers for a family: full-batch or mini-batch steps of a given size.

They are the updates of squared error, with the family's residual `y - mean` in the gradient. X is
used as given, and the intercept steps like a coefficient.
"""

import numpy as np

from fastreg._data.evaluation import Evaluation, Point
from fastreg._errors import DivergenceError
from fastreg._kernels import full_batch
from fastreg._kernels.full_batch import TRIAL
from fastreg._kernels.minibatch import Steps
from fastreg._kernels.penalty import Penalty, penalty_value
from fastreg._planning.routes import FAMILY, Route
from fastreg._planning.solver_settings import TEXTBOOK_BATCH, GradientDescent, MiniBatch
from fastreg._planning.tolerances import OBJECTIVE_NOISE
from fastreg._runtime.progress import Progress
from fastreg._solvers.glm.model import Model
from fastreg._solvers.iterative.driver import joined_trace, new_trace
from fastreg._solvers.iterative.epoch import Epoch, EpochState, visit_block
from fastreg._solvers.iterative.full_batch import FullBatch, raw_curvature
from fastreg._solvers.iterative.minibatch import DIVERGED, PlainMiniBatch
from fastreg._solvers.problem import SolverOptions
from fastreg._solvers.solution import Solution, Status
from fastreg._types import dot


def descend(
    model: Model, penalty: Penalty, route: Route, options: SolverOptions, optimum: float | None
) -> Solution:
    """It stops within `tol` of the `optimum`, which is None for a fixed number of iterations."""
    run = _Descent(model, penalty, route, options)
    limit = run.method.default_max_iter if options.max_iter is None else options.max_iter
    goal = -np.inf if optimum is None else optimum * (1 + (options.tol or run.method.default_tol))
    traces = [new_trace(options, 0, model.data.p)]
    with Progress(FAMILY[route], limit if optimum is None else None) as progress:
        while progress.done < limit and run.objective > goal:
            if options.history:
                traces.append(new_trace(options, 1, model.data.p))
                state = run.point.packed, run.evaluation.for_kernel()
                full_batch.record(traces[-1], 0, penalty, *state, run.subgradient)
            run.step()
            progress.advance()
    loss = np.array([run.evaluation.loss])
    solution = Solution.direct(run.point.coef[None], np.array([run.point.offset]), loss)
    solution.n_iter[0] = progress.done
    if run.objective > goal:
        solution.status[0] = Status.UNJUDGED if optimum is None else Status.OUT_OF_ITERATIONS
    solution.history = [joined_trace(traces)] if options.history else None
    return solution


class _Descent:
    def __init__(
        self, model: Model, penalty: Penalty, route: Route, options: SolverOptions
    ) -> None:
        settings = options.solver
        assert isinstance(settings, GradientDescent | MiniBatch) and settings.step
        problem = model.problem
        p = problem.data.p
        self._model = model
        self._penalty = penalty
        self._size = settings.step
        self._centre = np.zeros(p)
        self._sizes = Point.of(np.ones(p), problem.intercept).packed * settings.step
        self._epoch = None
        self.subgradient = isinstance(settings, GradientDescent) and bool(settings.subgradient)
        self.method = FullBatch if isinstance(settings, GradientDescent) else PlainMiniBatch
        if isinstance(settings, MiniBatch):
            self._rng = np.random.default_rng(settings.seed) if settings.shuffle else None
            self._epoch = Epoch(
                route,
                penalty,
                Steps(self._sizes, np.zeros(p + 1), np.zeros(p + 1)),
                self._centre,
                settings.batch_size or TEXTBOOK_BATCH,
                problem.data.weight / problem.data.n,
                model.likelihood.target,
                problem.profile.in_memory,
                likelihood=model.likelihood,
            )
        init = options.init[model.likelihood.target] if options.init else Point(np.zeros(p + 1))
        coef = np.clip(init.coef, penalty.low, penalty.high)
        self._move_to(Point.of(coef, init.offset * problem.intercept))
        self._best = self.objective, self.point
        self._ceiling = DIVERGED * max(self.objective, model.null.loss)

    def _move_to(self, point: Point) -> None:
        self.point = point
        self.evaluation: Evaluation = self._model.evaluate(self._centre, point)
        self.objective = self.evaluation.loss + penalty_value(self._penalty, point.coef)

    def step(self) -> None:
        self._move_to(self._after_an_epoch() if self._epoch else self._after_a_step())
        if self.objective <= self._best[0]:
            self._best = self.objective, self.point
        # A stable full-batch step never goes uphill.
        may_wander = self._epoch or self.subgradient
        if not self.objective <= (
            self._ceiling if may_wander else self._best[0] * (1 + OBJECTIVE_NOISE)
        ):
            raise DivergenceError.of_step(self._safe_step())

    def _after_a_step(self) -> Point:
        points = np.array([self.point.packed] * 3)
        evaluations = np.array([self.evaluation.for_kernel()] * 3)
        pace = np.ones(1, full_batch.PACE)[0]
        state = full_batch.Descent(points, evaluations, self._sizes, pace, False, self.subgradient)
        full_batch.propose(state, self._penalty)
        return Point(points[TRIAL])

    def _after_an_epoch(self) -> Point:
        state = EpochState(self.point, self._rng)
        point, self._rng = self._model.data.scan(visit_block, state, self._rng, self._epoch)
        return point

    def _safe_step(self) -> float:
        """From the larger curvature of two points: the best so far, and the null model."""
        model = self._model
        best = self._best[1]
        points = Point.of(best.coef, best.offset + dot(best.coef, model.centre)), model.start(None)
        problems = [model.working_problem(model.state_at(point)) for point in points]
        l2 = self._penalty.l2
        curvature = max(raw_curvature(own, l2 / scale) * scale for own, scale in problems)
        return min(0.25 / curvature / (8 if self._epoch else 1), self._size / 4)
