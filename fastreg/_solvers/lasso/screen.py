"""Which columns a working set holds: it predicts those that will enter, and checks the others."""

from typing import NamedTuple

import numpy as np

from fastreg._data.evaluation import Evaluation
from fastreg._kernels import optimality, screening
from fastreg._planning import planner
from fastreg._planning.routes import Plan, Route
from fastreg._planning.tolerances import ESTIMATE_MARGIN
from fastreg._solvers.problem import Problem
from fastreg._types import Array

LONGEST_STRIDE = 30  # how far correlations are extrapolated, in lengths of their last change
NEAR_IF_PREDICTED = 0.97  # a narrower margin than `screening.NEAR`, where a miss costs little


class OutgrownError(Exception):
    """The problem has proved too much for its route, and the plan's `instead` must take it."""


class _Seen(NamedTuple):
    """The correlations of all columns at a solution."""

    l1: float
    correlation: Array


class Screen:
    def __init__(
        self,
        problem: Problem,
        target: int,
        plan: Plan,
        start: Array,
        correlation: Array | None = None,
        y_sd: float | None = None,
    ) -> None:
        """The set begins with the non-zero columns of `start`.

        A family gives its own `correlation` there, and the spread of its residuals.
        """
        centred = problem.centred
        data = problem.data
        self._problem = problem
        self._most_columns = plan.most_columns or data.p
        self._y_sd = y_sd or float(centred.yy[target]) ** 0.5
        self._about = target, centred.centre, centred.y_centre[target]
        self._keeps_covariances = plan.routes[0] is Route.COVARIANCE_WORKING_SET
        if self._keeps_covariances:
            self.cache = data.covariance_cache(*self._about, centred.xy[target], self._y_sd**2)
        else:
            self.cache = data.column_cache(*self._about)
        self._all = screening.Outside(
            problem.penalty_shape, centred.sd, centred.sd > 0, np.zeros(data.p)
        )
        if start.any():
            self._add(np.flatnonzero(start))
            if correlation is None:
                correlation = self.cache.evaluate(start[None, self.columns]).correlation[0]
        first = centred.xy[target] if correlation is None else correlation
        self._older = self._last = _Seen(np.inf, first)

    @property
    def columns(self) -> Array:
        return self.cache.columns

    def _add(self, columns: Array) -> None:
        self._all.is_outside[columns] = False
        size = len(self.columns) + len(columns)
        if size > self._most_columns:
            raise OutgrownError
        if (
            self._keeps_covariances
            and len(self.columns)
            and not planner.goes_on_with_covariances(self._problem.profile, size)
        ):
            columns = np.concatenate([self.columns, columns])
            self.cache = self._problem.data.column_cache(*self._about)
            self._keeps_covariances = False
        self.cache.add(columns)

    def grow(self, l1: float, support: int) -> int:
        """Add the columns most likely to be in the support at `l1`, and return how many."""
        older = self._older
        last = self._last
        profile = self._problem.profile
        stride = 0.0
        if np.inf > older.l1 > last.l1:
            stride = float(min((last.l1 - l1) / (older.l1 - last.l1), LONGEST_STRIDE))
        # A wide margin saves passes, at the price of a larger set.
        near = NEAR_IF_PREDICTED if stride and profile.in_memory else screening.NEAR
        columns, urgencies = screening.candidates(
            self._all, older.correlation, last.correlation, stride, near * l1
        )
        room = max(planner.working_set_growth(profile), support)
        if len(columns) > room:
            columns = np.sort(columns[np.argpartition(-urgencies, room)[:room]])
        if len(columns) + len(self.columns) == 0:
            columns = np.arange(1)  # the inner solvers need a column
        if len(columns):
            self._add(columns)
        return len(columns)

    def check(self, coefs: Array, l1: Array) -> tuple[Evaluation, int]:
        """Evaluate these solutions. Also count how many in a row no outside column violates."""
        state = self.cache.evaluate(coefs)
        return state, self.count_sound(state, coefs, l1)

    def count_sound(self, state: Evaluation, coefs: Array, l1: Array) -> int:
        # Two penalties apart, the change between them is less at the mercy of one kink.
        self._older, self._last = (
            _Seen(l1[at], state.correlation[at]) for at in (max(len(l1) - 3, 0), -1)
        )
        error = ESTIMATE_MARGIN * optimality.gradient_error(
            coefs[-1], self._all.sd[self.columns], self._y_sd
        )
        return screening.first_violated(self._all, state.correlation, l1, error)
