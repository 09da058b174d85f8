"""Conjugate gradients on the normal equations, one fused pass an iteration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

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
        self.steps = ConjugateSteps(self._times, self.scale.__mul__, self.residual)
        self.drifted = False

    def _times(self, vector: Array) -> Array:
        return self.data.gram_times(self.centre, np.append(vector, 0.0))[:-1] + self.ridge * vector

    def step(self, count: int) -> None:
        coef, found = self.point[:-1], self.evaluation()
        for _ in range(count):
            if dot(self.scale * self.residual, self.residual) <= self.noise:
                return  # further steps would follow rounding into any null space
            move, before = self.steps.next(), found[:-2].copy()
            coef += move
            found[:-2] = self.residual + self.ridge * coef
            found[-1], self.drifted = max(found[-1] - dot(move, before + found[:-2]), 0.0), True

    def confirm(self) -> bool:
        if not self.drifted:
            return False
        self._evaluation = None
        self._restart()
        return True


class ConjugateSteps:
    """The moves that solve `times(x) = residual`. They keep `residual` up to date, in place."""

    def __init__(
        self,
        times: Callable[[Array], Array],
        precondition: Callable[[Array], Array],
        residual: Array,
    ) -> None:
        self.times, self.precondition, self.residual = times, precondition, residual
        self._direction = precondition(residual)
        self._squares = [dot(self._direction, residual)]
        self._lengths: list[float] = []

    @property
    def count(self) -> int:
        return len(self._lengths)

    @property
    def norm(self) -> float:
        """That of the residual, as the preconditioner scales it."""
        return float(abs(self._squares[-1]) ** 0.5)

    @property
    def first_norm(self) -> float:
        return float(abs(self._squares[0]) ** 0.5)

    def next(self) -> Array:
        direction, product = self._direction, self.times(self._direction)
        bend = dot(direction, product)
        length = dot(direction, self.residual) / bend if bend > 0 else 0.0
        self.residual -= length * product
        scaled = self.precondition(self.residual)
        square, previous = dot(scaled, self.residual), self._squares[-1]
        self._direction = scaled + (square / previous if previous else 0.0) * direction
        self._squares.append(square)
        self._lengths.append(length)
        return length * direction

    def least_eigenvalue(self) -> float:
        """The least Ritz value: an estimate, from above, of the preconditioned system's least.

        The steps are those of Lanczos's method, and their lengths give its tridiagonal matrix.
        """
        lengths, squares = np.array(self._lengths), np.array(self._squares[:-1])
        if len(lengths) == 0:
            return np.inf
        if not (np.all(lengths > 0) and np.all(squares > 0)):
            return 0.0
        ratios = squares[1:] / squares[:-1]
        diagonal = 1 / lengths + np.append(0.0, ratios / lengths[:-1])
        beside = np.sqrt(ratios) / lengths[:-1]
        return float(eigvalsh_tridiagonal(diagonal, beside, select="i", select_range=(0, 0))[0])


def dot(a: Array, b: Array) -> float:
    """Not by BLAS, whose threads would go on spinning beside the pool's."""
    return float(np.einsum("j,j->", a, b))
