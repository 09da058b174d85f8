"""Columns with no penalty. Nothing in a lasso settles a dependence among them."""

from dataclasses import replace

import numpy as np

from .._types import Array
from ..data.some_columns import SomeColumns
from ..problem import Problem, Solution
from .factor import Factor
from .minimum_norm import minimise_norm
from .qr import accurate_factor

MOST_COLUMNS = 2000


class Unpenalised:
    """Unless bounds forbid it, holds the redundant ones at zero, then shares out the result."""

    def __init__(self, problem: Problem, target: int) -> None:
        self.target = target
        self.problem, self.well_conditioned = problem, True
        self.factor: Factor | None = None
        if problem.penalty_weights is None:
            return
        weights, live = problem.penalty(1, 1), problem.centred().sd > 0
        columns = np.flatnonzero((problem.penalty_weights == 0) & live)
        self.well_conditioned = len(columns) <= 1
        if 1 < len(columns) <= MOST_COLUMNS and problem.data.has_rows:
            own = Problem(SomeColumns(problem.data, columns), problem.intercept)
            factor = accurate_factor(own, 0.0, target)[0]
            self.well_conditioned = factor.condition < 1e4
            if np.isinf(weights.low[columns]).all() and np.isinf(weights.high[columns]).all():
                self._hold(factor, columns)

    def _hold(self, factor: Factor, columns: Array) -> None:
        if factor.dependence is None:
            return
        redundant, weights = columns[factor.dependence.columns], self.problem.penalty(1, 1)
        low, high = weights.low.copy(), weights.high.copy()
        low[redundant] = high[redundant] = 0.0
        self.problem = replace(self.problem, bounds=(low, high))
        dependence = replace(factor.dependence, columns=redundant)
        self.factor = replace(factor, basic=columns[factor.basic], dependence=dependence)

    def share_out(self, solution: Solution) -> Solution:
        if self.factor:
            targets = np.full(len(solution.coef), self.target)
            minimise_norm(self.problem, self.problem.centred(), self.factor, solution, targets)
            solution.columns = None
        return solution
