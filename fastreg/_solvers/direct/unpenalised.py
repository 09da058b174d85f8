"""Columns with no penalty, such as the dummies of a control, which may be dependent.

No penalty settles such a dependence, so their coefficients could drift apart along a path. Unless
bounds forbid it, the redundant ones are left out of the solve. The result is then shared out among
them at minimum norm.
"""

from dataclasses import replace

import numpy as np

from fastreg._planning.costs import MOST_UNPENALISED
from fastreg._planning.routes import Route
from fastreg._planning.tolerances import WELL_CONDITIONED
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.direct.minimum_norm import minimise_norm
from fastreg._solvers.direct.qr import accurate_factor
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array


class Unpenalised:
    def __init__(self, problem: Problem, target: int | None) -> None:
        """A doubtful column is kept if it explains this target, or with None, any."""
        self.well_conditioned = True
        self.redundant = np.empty(0, np.intp)
        self._problem = problem
        self._target = target
        self._factor: Factor | None = None  # in the numbering of all columns, if some are redundant
        if problem.penalty_weights is None:
            return
        columns = np.flatnonzero((problem.penalty_weights == 0) & (problem.centred.sd > 0))
        self.well_conditioned = len(columns) <= 1
        if 1 < len(columns) <= MOST_UNPENALISED and problem.profile.has_rows:
            factor = self._factor_of(columns)
            self.well_conditioned = factor.condition < WELL_CONDITIONED
            shape = problem.penalty_shape.on(columns)
            if np.isinf(shape.low).all() and np.isinf(shape.high).all():
                self._note_redundant(factor, columns)

    def _factor_of(self, columns: Array) -> Factor:
        problem = self._problem
        source = problem.data.on_columns(columns)
        if problem.uses_gram:
            source = source.with_statistics(problem.statistics.on_columns(columns))
        return accurate_factor(Problem(source, problem.intercept), 0.0, self._target)[0]

    def _note_redundant(self, factor: Factor, columns: Array) -> None:
        if factor.dependence is not None:
            self.redundant = columns[factor.dependence.columns]
            dependence = replace(factor.dependence, columns=self.redundant)
            self._factor = replace(factor, basic=columns[factor.basic], dependence=dependence)

    def held_at_zero(self) -> Problem:
        """The problem with bounds that keep the redundant columns out."""
        if len(self.redundant) == 0:
            return self._problem
        low = self._problem.penalty_shape.low.copy()
        high = self._problem.penalty_shape.high.copy()
        low[self.redundant] = high[self.redundant] = 0.0
        return replace(self._problem, bounds=(low, high))

    def share_out(self, solution: Solution, targets: Array) -> Solution:
        if self._factor:
            minimise_norm(self._problem, self._problem.centred, self._factor, solution, targets)
            solution.columns = None
            solution.steps += (Route.SHARED_UNPENALISED,)
        return solution
