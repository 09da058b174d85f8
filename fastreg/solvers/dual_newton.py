"""An elastic net whose support far outnumbers the rows, by Newton's method on its residual.

With an L2 penalty, each coefficient follows from its correlation with the residual. What is left
is a convex, piecewise quadratic problem in n unknowns, and a step costs one n x n solve.
"""

import threading

import numpy as np
import scipy.linalg

from .._types import Array
from ..data.block import Matrix
from ..kernels.penalty import Penalty
from ..kernels.tile import TILE
from .conjugate_gradient import dot
from .factor import factorise

MOST_STEPS = 200


class DualNewton:
    """Solves on `A = root * (X - centre)` and `y`, where the squares of `root` sum to one."""

    def __init__(
        self, X: Matrix, centre: Array, root: Array, y: Array, penalty: Penalty, unpenalised: Array
    ) -> None:
        self.X, self.centre, self.root, self.y, self.penalty = X, centre, root, y, penalty
        ridge, self.threshold = penalty.l2 * penalty.l2_weights, penalty.l1 * penalty.l1_weights / 2
        self.softness = np.divide(1.0, ridge, out=np.zeros(X.p), where=ridge > 0)
        # Unpenalised columns are projected out, and fitted last.
        self.unpenalised, self.basis = unpenalised, np.empty((X.n, 0))
        if len(self.unpenalised):
            self.lines = (X.columns(self.unpenalised).to_array() - centre[self.unpenalised]) * root[
                :, None
            ]
            self.norms = np.linalg.norm(self.lines, axis=0)
            self.basis = scipy.linalg.orth(self.lines / self.norms)

    def _project(self, vector: Array) -> Array:
        return np.asarray(vector - self.basis @ (self.basis.T @ vector))

    def _correlations(self, residual: Array) -> Array:
        out = np.zeros((1 + TILE, self.X.p + TILE))
        self.X.transposed_times((self.root * residual)[None], self.centre, out)
        return out[0, : self.X.p]

    def _residual(self, coef: Array) -> Array:
        return np.asarray(self.y - self.root * self.X.times(coef[None], self.centre)[0])

    def _coefficients(self, correlations: Array) -> Array:
        excess = correlations - np.clip(correlations, -self.threshold, self.threshold)
        return np.clip(excess * self.softness, self.penalty.low, self.penalty.high)

    def _direction(self, coef: Array, mismatch: Array) -> Array | None:
        free = ((coef != 0) | (self.threshold == 0)) & (self.penalty.low < coef)
        K = self.X.outer(self.centre, self.softness * free * (coef < self.penalty.high), False)
        K = K * self.root * self.root[:, None]
        if len(self.unpenalised):
            K = self._project(self._project(np.tril(K) + np.tril(K, -1).T).T)
        factor = factorise(np.ascontiguousarray(K), np.ones(len(K)), np.ones(len(K), bool))
        return None if factor is None else self._project(factor.solve(mismatch[None])[0])

    def _length(self, residual: Array, direction: Array, correlations: Array) -> float:
        """Halve the step until the function still falls at its end, give or take rounding."""
        change, length = self._correlations(direction), 1.0

        def slope(length: float) -> float:
            along = dot(residual + length * direction - self.y, direction)
            return along + dot(self._coefficients(correlations + length * change), change)

        allowed = -1e-3 * slope(0.0)
        while slope(length) > allowed and length > 1e-9:
            length /= 2
        return length

    def solve(self, start: Array, abandoned: threading.Event) -> Array:
        residual = self._project(self._residual(start))
        for _ in range(MOST_STEPS):
            correlations = self._correlations(residual)
            coef = self._coefficients(correlations)
            mismatch = self._project(self._residual(coef)) - residual
            direction = self._direction(coef, mismatch)
            if direction is None or abandoned.is_set():
                return start
            if dot(direction, mismatch) <= 1e-26 * dot(self.y, self.y):
                break
            length = self._length(residual, direction, correlations)
            if length < 1e-9:
                break
            residual = residual + length * direction
        if len(self.unpenalised):
            scaled = np.linalg.lstsq(self.lines / self.norms, self._residual(coef))[0]
            coef[self.unpenalised] = scaled / self.norms
        return coef
