"""Reduce a wide ridge problem to one with about as many columns as rows, and the same fit.

A ridge solution lies in the row space of the penalised columns. With `(X √S)ᵀ = Q R`, where S is
the inverse of the penalty weights, the change of variables `coef = √S Q z` leaves a plain ridge
problem on the columns Rᵀ. Unpenalised columns are kept as they are. This makes X dense and costs
4 n² p, so it runs only when the row Gram matrix has declined.
"""

import numpy as np

from fastreg._data.derived import source_of
from fastreg._planning.costs import DIRECT_COPIES
from fastreg._runtime import memory
from fastreg._solvers.direct.factor import graded_qr
from fastreg._solvers.direct.qr import solve_qr
from fastreg._solvers.direct.rank import Noise
from fastreg._solvers.direct.row_space import RowSpace
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, reciprocal


def solve_reduced(problem: Problem, l2: float, svd: bool = False) -> Solution:
    reduction = Reduction(problem)
    return reduction.expand(solve_qr(reduction.problem, l2, svd), np.arange(problem.data.k))


class Reduction:
    """`problem` is the reduced one. It serves any l2 above zero."""

    def __init__(self, wide: Problem) -> None:
        data = wide.data
        memory.require(
            DIRECT_COPIES * data.n * data.p,
            "A factorisation of this wide matrix",
            'Use solver="cg".',
        )
        space = RowSpace(wide, penalised=True)
        self._wide = wide
        self._unpenalised = space.unpenalised
        self._root_scale = np.sqrt(space.scale)
        root_weights = space.A.root_weights[:, None]
        X = space.A.without_intercept(space.A.dense_columns().T).T / root_weights
        self._Q, rotated = self._rotate(X)
        columns = np.hstack([rotated, X[:, space.unpenalised]])
        # Rows of no weight stay, as zeros, so that every row keeps its number.
        weights = data.row_weights()
        reduced = np.zeros((len(weights), columns.shape[1]))
        Y = np.zeros((len(weights), data.k))
        reduced[weights > 0] = columns
        Y[weights > 0] = space.targets.T / root_weights
        source = source_of(reduced, Y, weights if wide.profile.weighted else None)
        penalty_weights = np.repeat([1.0, 0.0], [rotated.shape[1], len(space.unpenalised)])
        self.problem = Problem(source, wide.intercept, penalty_weights=penalty_weights)

    def _rotate(self, X: Array) -> tuple[Array, Array]:
        """Q and `X √S Q`, less directions of mere rounding, which a tiny ridge would not hold."""
        wide = self._wide
        Q, R, pivots = graded_qr((X * self._root_scale).T)
        noise = Noise.of(wide, wide.centred, wide.ridge(1.0), 1.0).arithmetic * self._root_scale
        in_noise = Q * reciprocal(noise, where=noise > 0)[:, None]
        real = np.abs(R).max(axis=1) * np.sqrt((in_noise**2).mean(axis=0)) > 1
        real[0] = True  # a problem needs a column
        return Q[:, real], R[real].T[np.argsort(pivots)]

    def expand(self, solution: Solution, targets: Array) -> Solution:
        """Turn a solution of the reduced problem, with these targets, into one of the wide."""
        rotated, unpenalised = np.split(solution.coef, [self._Q.shape[1]], axis=1)
        solution.coef = rotated @ self._Q.T * self._root_scale
        solution.coef[:, self._unpenalised] = unpenalised
        solution.intercept = self._wide.intercepts(solution.coef, targets)
        solution.rank = solution.condition = None
        return solution
