"""Conjugate gradients on the normal equations, as `solver="cg"` and `history` run them.

    (XᵀWX + ridge) @ coef = XᵀWy

An iteration is one fused pass, or one product with the Gram matrix, and they stop on the objective.
The preconditioner is the inverse of the diagonal. `accurate_cg` is the form that `auto` prefers.
"""

from functools import partial

import numpy as np

from fastreg._planning.tolerances import CG_TOL, EPS
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps, scaling_by
from fastreg._solvers.iterative.driver import Iteration, Start
from fastreg._types import dot


class ConjugateGradients(Iteration):
    default_tol = CG_TOL
    default_max_iter = 20_000

    def __init__(self, start: Start) -> None:
        super().__init__(start, centred=True)
        centred = self.problem.centred
        self._ridge = self.problem.ridge(self.penalty.l2)
        self._scale = self.inverse_curvature()
        if self._must_end_at_minimum_norm(start):  # unscaled, the iterates stay in the row space
            self._scale = np.sign(self._scale)
        self._noise = (EPS / 2) ** 2 * centred.yy[self.target] * dot(self._scale, centred.sd**2)
        self._note_evaluation_at_zero()
        self._restart()

    def _must_end_at_minimum_norm(self, start: Start) -> bool:
        """`auto` promises that. If it only records these steps, it matters on wide data alone."""
        if start.options.solver == "cg" or self._ridge.all():
            return False
        recorded = start.options.needs_iterations
        return not recorded or (self.penalty.l2 == 0 and self.problem.profile.wide)

    def _restart(self) -> None:
        residual = self.evaluation().correlation - self._ridge * self.point.coef
        matmul = partial(self.problem.normal_matmul, self._ridge)
        self._steps = ConjugateSteps(matmul, scaling_by(self._scale), residual)

    def step(self, count: int) -> None:
        """The evaluation follows by recurrence, at no further pass."""
        coef = self.point.coef
        state = self.evaluation()
        for _ in range(count):
            if self._steps.norm**2 <= self._noise:
                return  # further steps would follow rounding into any null space
            move = np.zeros(len(coef))
            self._steps.add_to(move)
            coef += move
            correlation = self._steps.residual + self._ridge * coef
            state.loss = max(state.loss - dot(move, state.correlation + correlation), 0.0)
            state.correlation = correlation

    def refresh(self) -> bool:
        if self._steps.count == 0:
            return False
        self._evaluation = None
        self._restart()
        return True
