"""Preconditioned conjugate gradients on any positive definite system A, a step at a time.

The updates are in `_kernels/conjugate.py`, and a step costs one product with A. The three users of
this differ in their system, and in when they stop.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from fastreg._kernels import conjugate
from fastreg._types import Array


class ConjugateSteps:
    """The moves that solve `matmul(x) = residual`. They keep `residual` up to date, in place."""

    def __init__(
        self,
        matmul: Callable[[Array], Array],
        precondition: Callable[[Array], Array],
        residual: Array,
    ) -> None:
        self._matmul = matmul
        self._precondition = precondition
        self.residual = residual
        self._direction = np.zeros(len(residual))
        self._squares: list[float] = []
        self._lengths: list[float] = []
        self._turn(0.0)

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
        """Take a step, and return what to add to the solution."""
        direction = self._direction
        length = conjugate.advance(direction, self._matmul(direction), self.residual)
        move = length * direction
        self._lengths.append(length)
        self._turn(self._squares[-1])
        return move

    def _turn(self, before: float) -> None:
        scaled = self._precondition(self.residual)
        self._squares.append(conjugate.turn(self._direction, scaled, self.residual, before))

    def least_eigenvalue(self) -> float:
        """The least Ritz value: an estimate, from above, of the preconditioned system's least.

        The steps are those of Lanczos's method, and their lengths give its tridiagonal matrix.
        """
        lengths = np.array(self._lengths)
        squares = np.array(self._squares[:-1])
        if len(lengths) == 0:
            return np.inf
        if not (np.all(lengths > 0) and np.all(squares > 0)):
            return 0.0
        ratios = squares[1:] / squares[:-1]
        diagonal = 1 / lengths + np.append(0.0, ratios / lengths[:-1])
        beside = np.sqrt(ratios) / lengths[:-1]
        return float(eigvalsh_tridiagonal(diagonal, beside, select="i", select_range=(0, 0))[0])
