"""The `Spectrum` of wide data: the eigenvectors U of the row Gram matrix, with eigenvalues a.

    M = U diag(1 / (a + l2)) Uᵀ        dual = M y

The left-out residual of row i is then `dual[i] / M[i, i]`. For each penalty, `woodbury` adds the
columns that are set apart. It costs the row Gram matrix and about 10 n³.
"""

import numpy as np

from fastreg._kernels.leave_one_out import spectral_sums
from fastreg._planning.tolerances import EPS, LEVERAGE_SLACK, ROW_EIGEN_ERROR, TEN_DIGITS, TINY
from fastreg._solvers.direct.row_space import Duals, RowSpace
from fastreg._solvers.direct.spectrum import Spectrum
from fastreg._solvers.direct.woodbury import Woodbury
from fastreg._solvers.solution import Solution
from fastreg._types import Array, filled


class RowSpectrum(Spectrum):
    def __init__(self, space: RowSpace) -> None:
        self.space = space
        self.a, self.vectors = np.linalg.eigh(space.definite_row_gram())
        self.targets = space.targets @ self.vectors
        self.apart_columns = space.apart_columns @ self.vectors

    def _system(self, l2: Array) -> tuple[Array, Woodbury]:
        """For each penalty, the diagonal of M in the basis U, and what completes it."""
        inverse = 1 / np.maximum(self.a + l2[:, None], EPS * self.a[-1] + TINY)
        solved = self.apart_columns * inverse[:, None]
        return inverse, Woodbury(self.space, self.apart_columns, solved, self._conditions(l2))

    def _conditions(self, l2: Array) -> Array:
        return np.asarray(self.a[-1] / np.maximum(self.a[0] + l2, TINY))

    def _errors(self, l2: Array, woodbury: Woodbury) -> Array:
        """The relative error of a solve."""
        return np.asarray(EPS * self._conditions(l2) * np.sqrt(woodbury.condition))

    def serves(self, l2: Array) -> Array:
        woodbury = self._system(l2)[1]
        errors = np.where(woodbury.is_sound & (l2 > 0), self._errors(l2, woodbury), np.inf)
        # Refinement pays only if it spares the next route altogether.
        return np.asarray(
            errors < (ROW_EIGEN_ERROR if errors.max() < ROW_EIGEN_ERROR else TEN_DIGITS)
        )

    def solve(self, l2: Array, targets: Array) -> Solution:
        inverse, woodbury = self._system(l2)
        y = self.targets[targets]
        rotated, apart = woodbury.complete(y, y * inverse)
        coef = self.space.coefficients(Duals(rotated @ self.vectors.T, apart))
        loss = l2**2 * (rotated**2).sum(axis=1)
        solution = self.space.solution(coef, loss, targets)
        errors = self._errors(l2, woodbury)
        rows = np.flatnonzero(errors > TEN_DIGITS)
        if len(rows) and (refined := self._refined(l2[rows], targets[rows], errors.max())):
            solution.put(rows, refined)
        return solution

    def _refined(self, l2: Array, targets: Array, error: float) -> Solution | None:
        inverse, woodbury = self._system(l2)

        def solve(right: Array) -> Duals:
            right = right @ self.vectors
            rotated, apart = woodbury.complete(right, right * inverse)
            return Duals(rotated @ self.vectors.T, apart)

        return self.space.solve(solve, error, l2, targets)

    def left_out_residuals(self, l2: Array, rescale: bool) -> Array:
        A = self.space.A
        # The intercept's direction is fitted exactly, so it drops out of both sums.
        Z = np.ascontiguousarray(A.without_intercept(self.vectors.T))
        l2_factors = 1 - rescale * A.root_weights**2
        factors, groups = np.unique(l2_factors, return_inverse=True)
        if len(factors) == 1:
            residuals = self._at_one_factor(Z, factors[0] * l2)
        elif len(self.apart_columns):
            residuals = np.empty((A.n, len(l2), len(self.targets)))
            for group, factor in enumerate(factors):
                residuals[groups == group] = self._at_one_factor(Z[:, groups == group], factor * l2)
        else:
            residuals = self._at_own_factors(Z, l2, l2_factors)
        residuals /= A.root_weights[:, None, None]
        residuals[l2_factors <= LEVERAGE_SLACK] = np.nan
        weights = self.space.problem.data.row_weights()
        if len(weights) == A.n:
            return residuals
        out = np.zeros((len(weights), *residuals.shape[1:]))
        out[weights > 0] = residuals
        return out

    def _at_one_factor(self, Z: Array, l2: Array) -> Array:
        """`dual / diagonal` for the rows that Z has as columns, all at the same penalties."""
        inverse, woodbury = self._system(l2)
        diagonal = inverse @ Z**2
        rotated = self.targets * inverse[:, None]  # (penalties, k, n)
        if len(self.apart_columns):
            W = woodbury.whitened
            rotated -= self.targets @ W.transpose(0, 2, 1) @ W
            taken = ((W.reshape(-1, len(Z)) @ Z) ** 2).reshape(len(l2), W.shape[1], -1).sum(axis=1)
            is_left = diagonal - taken > LEVERAGE_SLACK * diagonal
            diagonal = np.where(is_left, diagonal - taken, np.nan)
        duals = (Z.T @ rotated.reshape(-1, len(Z)).T).reshape(Z.shape[1], len(l2), -1)
        duals /= diagonal.T[:, :, None]
        return np.asarray(duals)

    def _at_own_factors(self, Z: Array, l2: Array, l2_factors: Array) -> Array:
        """The same where each row has penalties of its own, and no column is apart."""
        ones = filled(len(self.a), 1.0)
        sums = [spectral_sums(Z, y.copy(), self.a, ones, l2, l2_factors) for y in self.targets]
        return np.stack([dual / diagonal for diagonal, dual in sums], axis=-1)
