"""Columns with no penalty, such as the dummies of a control, which may be dependent.

Nothing in a lasso settles such a dependence, so their coefficients could drift apart along a path.
Unless bounds forbid it, the redundant ones are held at zero during the solve. The result is then
shared out among them at minimum norm.
"""

from dataclasses import replace

import numpy as np

from fastreg._data.some_columns import SomeColumns
from fastreg._planning.costs import MOST_UNPENALISED
from fastreg._planning.routes import Route
from fastreg._planning.tolerances import WELL_CONDITIONED
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.direct.minimum_norm import minimise_norm
from fastreg._solvers.direct.qr import accurate_factor
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, filled


class Unpenalised:
    """`problem` is the one to solve, with any redundant columns held at zero by their bounds."""

    def __init__(self, problem: Problem, target: int) -> None:
        self.problem = problem
        self.well_conditioned = True
        self._target = target
        self._factor: Factor | None = None  # in the numbering of all columns, if some are held
        if problem.penalty_weights is None:
            return
        columns = np.flatnonzero((problem.penalty_weights == 0) & (problem.centred.sd > 0))
        self.well_conditioned = len(columns) <= 1
        if 1 < len(columns) <= MOST_UNPENALISED and problem.profile.has_rows:
            factor = self._factor_of(columns)
            self.well_conditioned = factor.condition < WELL_CONDITIONED
            shape = problem.penalty_shape.on(columns)
            if np.isinf(shape.low).all() and np.isinf(shape.high).all():
                self._hold(factor, columns)

    def _factor_of(self, columns: Array) -> Factor:
        problem = self.problem
        source = SomeColumns(problem.data, columns)
        if problem.uses_gram:
            source = source.with_statistics(problem.statistics.on_columns(columns))
        return accurate_factor(Problem(source, problem.intercept), 0.0, self._target)[0]

    def _hold(self, factor: Factor, columns: Array) -> None:
        if factor.dependence is None:
            return
        redundant = columns[factor.dependence.columns]
        low = self.problem.penalty_shape.low.copy()
        high = self.problem.penalty_shape.high.copy()
        low[redundant] = high[redundant] = 0.0
        self.problem = replace(self.problem, bounds=(low, high))
        dependence = replace(factor.dependence, columns=redundant)
        self._factor = replace(factor, basic=columns[factor.basic], dependence=dependence)

    def share_out(self, solution: Solution) -> Solution:
        if self._factor:
            targets = filled(len(solution.coef), self._target, np.intp)
            minimise_norm(self.problem, self.problem.centred, self._factor, solution, targets)
            solution.columns = None
            solution.steps += (Route.SHARED_UNPENALISED,)
        return solution
