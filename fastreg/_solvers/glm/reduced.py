"""A wide model with a ridge, as one with about as many columns as rows.

Whatever the loss, a ridge keeps the coefficients in the row space of X. So the columns are rotated
into it once, by `direct/reduction`, and every Newton step at every penalty then works there.
"""

from dataclasses import replace

import numpy as np

from fastreg._solvers.direct.reduction import Reduction
from fastreg._solvers.glm.model import Model
from fastreg._solvers.solution import Solution
from fastreg._types import row_dots


class ReducedModel:
    def __init__(self, wide: Model) -> None:
        self._wide = wide
        self._reduction = Reduction(wide.problem, penalised=True)
        problem = self._reduction.problem
        y, offset, _ = wide.responses()
        data = problem.data.with_targets(np.array([y, offset] if len(offset) else [y]).T)
        self.model = Model(problem.on(data), wide.likelihood._replace(target=0))

    def expand(self, solution: Solution) -> Solution:
        """The reduced columns are those of X less its centre."""
        coef = self._reduction.coefficients(solution.coef)
        intercept = solution.intercept - row_dots(coef, self._wide.centre)
        return replace(solution, coef=coef, intercept=intercept, rank=None, condition=None)
