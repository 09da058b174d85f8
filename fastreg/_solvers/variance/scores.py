"""The scores of a least-squares fit, from which every robust covariance is summed.

With z as in `sampling`, w a row's share of the weight and r its residual, its score is `w * r * z`.
The error of theta is the sum of the scores, so its covariance follows from how they are correlated.
"""

from dataclasses import dataclass

import numpy as np

from fastreg._data.block import Block
from fastreg._data.convert import as_matrix
from fastreg._data.evaluation import Models
from fastreg._data.matrix import Matrix
from fastreg._kernels.linalg.covariance import to_covariances
from fastreg._lazy import lazy
from fastreg._planning.costs import CACHED_VALUES
from fastreg._planning.tolerances import EPS, TWELVE_DIGITS
from fastreg._runtime.threads import slices
from fastreg._solvers.problem import Problem
from fastreg._types import NONE, Array


@dataclass(frozen=True)
class Scores:
    """What a pass needs to turn rows into scores."""

    model: Models
    whitening: Array
    # The centre is a rounded mean, so z and the residual have means that are not quite zero.
    drift: Array
    mean_residual: float
    intercept: bool
    weight: float  # of all rows
    well_conditioned: bool  # whether a Gram matrix of plain scores would keep enough digits

    @staticmethod
    def of(problem: Problem, whitening: Array, coef: Array, well_conditioned: bool) -> "Scores":
        centred = problem.centred
        data = problem.data
        model = Models(coef, centred.y_centre, centred.centre, np.zeros(1, int))
        drift = np.zeros(len(whitening))
        mean_residual = 0.0
        level = np.abs(np.append(centred.centre, centred.y_centre))
        spread = np.append(centred.sd, np.sqrt(centred.yy))
        if np.any((spread > 0) & (EPS * level > TWELVE_DIGITS * spread)):  # only then would it show
            mean_residual = data.evaluate_many(model, correlate=False).mean_residual[0]
            if len(whitening):
                directions = Models(whitening, drift, centred.centre, None)
                drift = -data.evaluate_many(directions, correlate=False).mean_residual
        return Scores(
            model, whitening, drift, mean_residual, problem.intercept, data.weight, well_conditioned
        )

    @property
    def size(self) -> int:
        return len(self.whitening) + 1

    def weighted_residuals(self, block: Block) -> Array:
        """`w * r`"""
        residuals = block.residuals(self.model)[0]
        if self.mean_residual:
            residuals -= self.mean_residual
        residuals *= block.weights / self.weight if len(block.weights) else 1 / self.weight
        return np.asarray(residuals)

    def whitened(self, X: Matrix) -> Array:
        """A column z for each row."""
        Z = X.matmul(np.vstack([self.whitening, np.zeros(X.p)]), self.model.centre)
        if self.drift.any():
            Z[:-1] -= self.drift[:, None]
        Z[-1] = self.intercept
        return Z

    def whitened_gram(self, sums: Array) -> Array:
        """The sum of `outer(s, s)` for sums s of scores, given as those of `[x - centre, 1]`."""
        to_whitened = self.to_whitened
        if self.well_conditioned and len(sums) > len(to_whitened):
            return np.asarray(to_whitened.T @ _gram(sums) @ to_whitened)
        pieces = slices(0, len(sums), max(CACHED_VALUES // self.size, self.size))
        return sum(
            (_gram(sums[rows] @ to_whitened) for rows in pieces), np.zeros((self.size, self.size))
        )

    @lazy
    def to_whitened(self) -> Array:
        """The matrix that turns a sum of rows `[x - centre, 1]` into the same sum of z."""
        out = np.zeros((len(self.model.centre) + 1, self.size))
        out[:-1, :-1] = self.whitening.T
        out[-1] = np.append(-self.drift, self.intercept)
        return out


def _gram(rows: Array) -> Array:
    gram = as_matrix(rows.T).row_gram(np.zeros(len(rows)), NONE).copy()
    to_covariances(gram, len(gram), 1.0, np.zeros(len(gram)))  # which mirrors the lower triangle
    return gram
