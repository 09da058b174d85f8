"""Preconditioned conjugate gradients on any positive definite system A, a step at a time.

The updates are in `_kernels/conjugate.py`, and a step costs one product with A. Its users differ
in their system, and in when they stop.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from fastreg._kernels import conjugate
from fastreg._types import Array

BY_INDEX = 2  # how SciPy tells `dstebz` which eigenvalues are wanted


def scaling_by(scale: Array) -> Callable[[Array], Array]:
    """A diagonal preconditioner. `scale.__mul__` would not do: NumPy takes a large array that
    nothing else refers to for a temporary, and multiplies it in place."""
    return partial(np.multiply, scale)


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

    def add_to(self, solution: Array) -> None:
        """Take a step, and add its move to `solution`."""
        product = self._matmul(self._direction)
        self._lengths.append(conjugate.advance(self._direction, product, self.residual, solution))
        self._turn(self._squares[-1])

    def _turn(self, before: float) -> None:
        scaled = self._precondition(self.residual)
        self._squares.append(conjugate.turn(self._direction, scaled, self.residual, before))

    def tridiagonal(self) -> tuple[Array, Array] | None:
        """The diagonals of the preconditioned system, in the basis of the residuals at norm one.

        The steps are those of Lanczos's method. None means that rounding has broken them.
        """
        lengths = np.array(self._lengths)
        squares = np.array(self._squares[:-1])
        if not (np.all(lengths > 0) and np.all(squares > 0)):
            return None
        ratios = squares[1:] / squares[:-1]
        diagonal = 1 / lengths + np.append(0.0, ratios / lengths[:-1])
        return diagonal, -np.sqrt(ratios) / lengths[:-1]

    def least_eigenvalue(self) -> float:
        """The least Ritz value: an estimate, from above, of the preconditioned system's least."""
        if self.count == 0:
            return np.inf
        if (tridiagonal := self.tridiagonal()) is None:
            return 0.0
        if self.count == 1:
            return float(tridiagonal[0][0])
        # By bisection, for eigenvalues from the first to the first, at LAPACK's own tolerance.
        return float(lapack.dstebz(*tridiagonal, BY_INDEX, 0.0, 0.0, 1, 1, 0.0, "E")[1][0])
