"""Conjugate gradients on the normal equations, one fused pass an iteration."""

from collections.abc import Callable, Iterator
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
        self.residual = self.evaluation()[:-2] - self.ridge * self.point[:-1]
        self.steps = conjugate_steps(self._times, self.scale.__mul__, self.residual)
        self.drifted = False

    def _times(self, vector: Array) -> Array:
        return self.data.gram_times(self.centre, np.append(vector, 0.0))[:-1] + self.ridge * vector

    def step(self, count: int) -> None:
        coef, found = self.point[:-1], self.evaluation()
        for _ in range(count):
            if dot(self.scale * self.residual, self.residual) <= self.noise:
                return  # further steps would follow rounding into any null space
            move, before = next(self.steps), found[:-2].copy()
            coef += move
            found[:-2] = self.residual + self.ridge * coef
            found[-1], self.drifted = max(found[-1] - dot(move, before + found[:-2]), 0.0), True

    def confirm(self) -> bool:
        if not self.drifted:
            return False
        self._evaluation = None
        self._restart()
        return True


def conjugate_steps(
    times: Callable[[Array], Array], precondition: Callable[[Array], Array], residual: Array
) -> Iterator[Array]:
    """Yield the moves that solve `times(x) = residual`, and keep `residual` up to date."""
    direction, previous = np.zeros(len(residual)), np.float64(np.inf)
    while True:
        scaled = precondition(residual)
        norm = np.float64(dot(scaled, residual))
        direction, previous = scaled + norm / previous * direction, norm
        product = times(direction)
        bend = dot(direction, product)
        length = dot(direction, residual) / bend if bend > 0 else 0.0
        residual -= length * product
        yield length * direction


def dot(a: Array, b: Array) -> float:
    """Not by BLAS, whose threads would go on spinning beside the pool's."""
    return float(np.einsum("j,j->", a, b))
