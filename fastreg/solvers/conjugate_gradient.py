"""Conjugate gradients on the normal equations, one fused pass an iteration."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._types import Array
from ..kernels.penalty import Penalty
from ..problem import Controls, Problem, Solution
from .gradient_descent import inverse_curvature
from .iterative import Iteration, IterativeSolver


@dataclass(frozen=True)
class ConjugateGradient(IterativeSolver):
    """Without `scaled`, the iterates from zero stay in the row space, and end at minimum norm."""

    scaled: bool = True

    name: ClassVar[str] = "cg"
    default_tol: ClassVar[float] = 1e-13
    default_max_iter: ClassVar[int] = 20_000

    def solve(self, problem: Problem, l1: float, l2: float, controls: Controls) -> Solution:
        self.require_smooth(problem, l1)
        return super().solve(problem, l1, l2, controls)

    def begin(self, problem: Problem, penalty: Penalty, target: int, init: Array) -> Iteration:
        return _Conjugate(problem, penalty, target, init, self.scaled)


class _Conjugate(Iteration):
    def __init__(
        self, problem: Problem, penalty: Penalty, target: int, init: Array, scaled: bool
    ) -> None:
        super().__init__(problem, penalty, target, init, centred=True)
        scale, centred = inverse_curvature(problem, penalty, self.point), problem.centred()
        self.scale, self.ridge = scale if scaled else np.sign(scale), problem.ridge(penalty.l2)
        if not self.point[:-1].any():
            self._evaluation = np.append(centred.xy[target], [0.0, centred.yy[target]])
        self.noise = 1e-32 * centred.yy[target] * (self.scale * centred.sd**2).sum()
        self._restart()

    def _restart(self) -> None:
        self.direction, self.norm, self.drifted = np.zeros(self.data.p + 1), np.inf, False

    def step(self, count: int) -> None:
        coef, found, direction = self.point[:-1], self.evaluation(), self.direction[:-1]
        for _ in range(count):
            residual = found[:-2] - self.ridge * coef
            scaled = self.scale * residual
            norm = _dot(scaled, residual)
            if norm <= self.noise:  # further steps would follow rounding into any null space
                return
            direction *= norm / self.norm
            direction += scaled
            product = self.data.gram_times(self.centre, self.direction)[:-1]
            bend = _dot(direction, product)
            length = _dot(direction, residual) / (bend + _dot(direction, self.ridge * direction))
            found[-1] = max(
                found[-1] - length * (2 * _dot(direction, found[:-2]) - length * bend), 0.0
            )
            found[:-2] -= length * product
            coef += length * direction
            self.norm, self.drifted = norm, True

    def confirm(self) -> bool:
        if not self.drifted:
            return False
        self._evaluation = None
        self._restart()
        return True


def _dot(a: Array, b: Array) -> float:
    """Not by BLAS, whose threads would go on spinning beside the pool's."""
    return float(np.einsum("j,j->", a, b))
