"""The `Spectrum` of tall data: a generalised eigendecomposition of the penalty against the system.

With G the Gram matrix, P the penalty weights, and `base` one penalty, the rows of the basis B obey

    B (G + base * P) Bᵀ = I        B P Bᵀ = diag(b)        a = 1 - base * b

Unlike the eigenvectors of G, this does not care about the columns' units, and it allows dependent
and unpenalised columns. It costs the Gram matrix and about 10 p³.
"""

from dataclasses import replace

import numpy as np

from fastreg._planning import tolerances
from fastreg._planning.tolerances import EPS, TEN_DIGITS, TINY
from fastreg._solvers.direct import leave_one_out
from fastreg._solvers.direct.cholesky import cholesky_factor
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.direct.minimum_norm import least_penalised, minimise_norm
from fastreg._solvers.direct.qr import is_accurate, orthogonal_factor
from fastreg._solvers.direct.refinement import Inverse, refine
from fastreg._solvers.direct.spectrum import Spectrum
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array


class ColumnSpectrum(Spectrum):
    def __init__(self, problem: Problem, least: float, most_error: float = TEN_DIGITS) -> None:
        """It serves the penalty `least`, and as many larger ones as it can to `most_error`."""
        self.most_error = most_error
        self.problem = problem = problem.with_gram()
        self.least = least
        self.factor, whitening, base, projected = _whiten(problem, least, most_error)
        self.from_qr = projected is not None
        root = whitening * np.sqrt(problem.ridge(base or float(least > 0)))
        values, rotation = np.linalg.eigh(root @ root.T)
        values = np.minimum(np.maximum(values, 0.0), 1.0 if base else np.inf)
        self.a = 1 - values * (base > 0)
        self.b = values / (base or 1.0)
        self.basis = rotation.T @ whitening
        self.targets = (
            problem.centred.xy @ self.basis.T if projected is None else projected.T @ rotation
        )

    def serves(self, l2: Array) -> Array:
        if self.least == 0 or len(self.b) == 0:
            return np.asarray(l2 == self.least)
        # A column set aside as dependent at this penalty may stand apart at a larger one.
        dependence = self.factor.dependence
        settled = dependence is None or not self.problem.ridge(1)[dependence.columns].any()
        accurate = _errors(self.b, l2) < self.most_error
        return np.asarray((l2 == self.least) | ((l2 > self.least) & accurate & settled))

    def solve(self, l2: Array, targets: Array) -> Solution:
        problem = self.problem
        coef = self.targets[targets] / (self.a + np.outer(l2, self.b)) @ self.basis
        solution = Solution.direct(
            coef, problem.intercepts(coef, targets), problem.best_losses(coef, targets)
        )
        if problem.profile.has_rows:
            self._refine(l2, targets, solution)
        elif self.factor.error > tolerances.TRUSTED_ERROR:
            solution.status[:] = Status.NEEDS_ROWS
        minimise_norm(problem, problem.centred, self.factor, solution, targets)
        return solution

    def _refine(self, l2: Array, targets: Array, solution: Solution) -> None:
        """Refine the solutions whose penalties leave the system ill-conditioned.

        A QR solve has the relative error `eps * κ * (1 + κ * norm(residual) / norm(coef))`.
        """
        if not self.from_qr:  # then the system is well-conditioned at every penalty
            return
        problem = self.problem
        centred = self.problem.centred
        diagonals = self.a + np.outer(l2, self.b)
        lengths = ((self.basis * centred.sd) ** 2).sum(axis=1)
        conditions = self.factor.largest * np.sqrt((lengths / diagonals).max(axis=1, initial=0))
        sizes = np.linalg.norm(solution.coef * centred.sd, axis=1) + TINY
        errors = conditions * (EPS + EPS * conditions * np.sqrt(solution.loss) / sizes)
        for row in np.flatnonzero(errors > TEN_DIGITS):

            def solve(right: Array, diagonal: Array = diagonals[row]) -> Array:
                return np.asarray(right @ self.basis.T / diagonal @ self.basis)

            error = tolerances.QR_ERROR * conditions[row] + TEN_DIGITS
            inverse = Inverse(solve, conditions[row], error)
            one = solution.take([row])
            if not refine(problem, centred, problem.ridge(l2[row]), inverse, one, targets[[row]]):
                one.status[:] = Status.BEYOND_FLOAT64
            solution.put(np.array([row]), one)

    @property
    def diagonal(self) -> leave_one_out.Diagonal:
        condition = self.factor.condition
        return leave_one_out.Diagonal(self.basis, self.targets, self.a, self.b, condition)

    def left_out_residuals(self, l2: Array, rescale: bool) -> Array:
        return leave_one_out.residuals(self.problem, self.diagonal, l2, rescale)


def _errors(b: Array, l2: Array) -> Array:
    """Each eigenvalue is known to the rounding of the largest, which a larger l2 magnifies."""
    return np.asarray(8 * EPS * b.max(initial=0) * l2 / (1 + b.min(initial=np.inf) * l2))


def _whiten(
    problem: Problem, least: float, most_error: float
) -> tuple[Factor, Array, float, Array | None]:
    """A factor, rows that whiten its system, its `base`, and from QR the targets in its basis."""
    p = problem.data.p
    factor = cholesky_factor(problem, least)
    if factor and is_accurate(problem, factor, most_error):
        return factor, factor.whitening(p), least, None
    if least and (found := _outside_null_space(problem, least, most_error)):
        return *found, 0.0, None
    factor, projected = orthogonal_factor(problem, least)
    return factor, factor.whitening(p), least, projected


def _outside_null_space(
    problem: Problem, least: float, most_error: float
) -> tuple[Factor, Array] | None:
    """A factor without a ridge and its whitening, if exact dependence is all that is wrong.

    That is so for a dummy for every level. No ridge solution has a part along such a dependence, so
    the basis leaves it out, and is then well-conditioned at any penalty.
    """
    factor = cholesky_factor(problem, 0.0)
    if not (factor and factor.dependence and is_accurate(problem, factor, most_error)):
        return None
    weights = problem.ridge(1.0)
    involved = factor.basic[factor.dependence.combination.any(axis=1)]
    penalised = weights[involved].all() and weights[factor.dependence.columns].all()
    if not (penalised and factor.dependence.exact.all()):
        return None
    whitening = least_penalised(factor.whitening(len(weights)), factor, weights)
    largest = np.einsum("kj,kj,j->", whitening, whitening, weights)  # a bound on b
    if 8 * EPS * largest * least > most_error:
        return None
    return replace(factor, dependence=None), whitening
