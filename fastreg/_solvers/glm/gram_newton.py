"""Newton's method on a Gram matrix that is reused. `_kernels/newton.py` has the method.

This file serves that kernel's requests. Small data are copied, and it then reads them itself.
"""

from typing import Any

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._data.likelihood import no_rows, rows_for_a_kernel
from fastreg._data.statistics import OutOfRangeError
from fastreg._kernels import newton as kernels
from fastreg._kernels.newton import CURRENT, SOLVED, SOLVED_BEFORE, TRIAL
from fastreg._planning import planner
from fastreg._planning.tolerances import ROUGH_HESSIAN_CURVATURE
from fastreg._solvers.direct.rough_cholesky import rough_moments
from fastreg._solvers.glm.model import Model, working_source
from fastreg._solvers.lasso.gram_active_set import Batch, GramActiveSet
from fastreg._solvers.problem import Centred, Problem
from fastreg._types import Array


class GramNewton:
    """For one set of columns. It keeps its Hessian from one batch of penalties to the next."""

    def __init__(self, model: Model, least_loss: float) -> None:
        self._model = model
        problem = model.problem
        self._profile = profile = problem.profile
        size = profile.p
        self._is_rough = planner.takes_rough_hessian(profile)
        self._rows: Any = no_rows(model.likelihood.family)
        if planner.newton_loops_in_a_kernel(profile):
            self._rows = model.data.total(rows_for_a_kernel, model.likelihood, model.centre)
        self._weights = self._rows.data.y.working_weights  # at the last point that was evaluated
        self._pace = pace = np.zeros(1, kernels.PACE)[0]
        pace["waste"] = np.inf
        pace["patience"] = planner.steps_of_a_hessian(profile, self._is_rough)
        pace["intercept"] = problem.intercept
        pace["least_loss"] = least_loss
        ends, steps, pushes = np.zeros((3, kernels.DEPTH + 1, size + 1))
        points = np.zeros((kernels.POINTS, size + 1))
        vectors = np.zeros(size), model.centre.copy(), problem.centred.sd.copy()
        self._state = kernels.Newton(
            *vectors, points, np.zeros((2, size + 2)), ends, steps, pushes, pace
        )
        self._active = self._active_set(np.zeros((1, 1)), np.zeros(size))

    def solve(
        self, recent: list[Point], recent_l1: list[float], batch: Batch, slack: float
    ) -> tuple[Array, bool]:
        """A point for each penalty reached, and whether it then gave up.

        `recent` ends with the start. If it is a solution, so is any before it, at `recent_l1`.
        """
        self._begin(recent, recent_l1)
        pace = self._pace
        pace["slack"] = slack
        solutions = np.empty((len(batch.l1), self._profile.p + 1))
        shape = self._model.problem.penalty_shape
        rest = shape, (batch.l1, batch.l2), batch.limits.max_features, solutions, batch.reports
        request = kernels.A_TURN
        while request < kernels.FINISHED:
            request = kernels.advance(self._rows, self._state, self._active, *rest)
            if request == kernels.EVALUATION:
                self._evaluate()
            elif request == kernels.HESSIAN and not self._form_hessian():
                request = kernels.GAVE_UP
            elif request == kernels.GAVE_UP and self._is_rough:
                request = self._without_rough_hessian()
            elif self._is_rough and 0 < pace["curvature"] < ROUGH_HESSIAN_CURVATURE:
                self._without_rough_hessian()
        self._model.data.count_pass(int(pace["evaluations"]))
        return solutions[: pace["at"]], request == kernels.GAVE_UP

    def _begin(self, recent: list[Point], recent_l1: list[float]) -> None:
        pace = self._pace
        points = self._state.points
        points[TRIAL] = points[SOLVED] = recent[-1].packed
        points[SOLVED_BEFORE] = recent[0].packed
        pace["known"] = len(recent_l1)
        pace["l1_before"], pace["l1"] = (recent_l1[0], recent_l1[-1]) if recent_l1 else (0, 0)
        pace["at"] = pace["steps"] = pace["remembered"] = pace["evaluations"] = 0
        pace["phase"] = kernels.TRY
        pace["kind"] = kernels.FIRST
        pace["length"] = 1.0

    def _evaluate(self) -> None:
        state = self._model.state_at(Point(self._state.points[TRIAL]), with_y=False)
        self._state.evaluations[TRIAL] = state.evaluation.for_kernel()
        self._weights = state.weights

    def _without_rough_hessian(self) -> int:
        self._is_rough = False
        pace = self._pace
        pace["waste"] = np.inf
        if pace["phase"] == kernels.STEP or pace["length"] < kernels.SHORTEST:
            pace["phase"] = kernels.STEP
            pace["length"] = 1.0
            pace["steps"] = 0
        return kernels.A_TURN

    def _form_hessian(self) -> bool:
        """Say whether it is usable."""
        model = self._model
        data, mean_variance = working_source(model.data, None, self._weights)
        if not 0 < mean_variance < np.inf:
            return False
        data.judges_rank_as_weighted = True
        try:
            centred = self._moments(Problem(data, model.problem.intercept, uses_gram=True))
        except OutOfRangeError:  # a column varies only in rows that have no weight left
            return False
        assert centred.gram is not None
        sd = centred.sd * mean_variance**0.5
        if np.count_nonzero(sd) != np.count_nonzero(self._state.spread):
            return False
        self._active = self._active_set(mean_variance * centred.gram, sd)
        self._state.mean[:] = centred.centre - model.centre
        pace = self._pace
        pace["mean_variance"] = mean_variance
        pace["loss"] = self._state.evaluations[CURRENT, -1]
        pace["waste"] = pace["remembered"] = pace["curvature"] = 0
        pace["size"] = np.inf
        return True

    def _moments(self, weighted: Problem) -> Centred:
        rough = rough_moments(weighted, np.float32) if self._is_rough else None
        self._is_rough = rough is not None
        return rough or weighted.centred

    def _active_set(self, gram: Array, sd: Array) -> kernels.ActiveSet:
        coef = self._state.points[CURRENT, :-1].copy()
        scale = (self._model.null.mean_variance or 1.0) ** 0.5 * 1e-3
        return GramActiveSet(scale).for_kernel(gram, np.zeros(len(sd)), sd, coef)
