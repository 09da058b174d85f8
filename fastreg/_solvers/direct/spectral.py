"""Ridge at many penalties from one decomposition, and its exact leave-one-out residuals.

In a basis where the ridge system is diagonal, with entries `a + b * l2`, each further penalty costs
one division and one product with the basis. The same basis gives each row's leverage h, and so its
residual when it is left out of the fit: `residual / (1 - h)`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._data.convert import as_matrix
from fastreg._kernels.leave_one_out import spectral_sums
from fastreg._kernels.linalg.products import cross_workspace
from fastreg._planning import tolerances
from fastreg._planning.costs import CACHED_VALUES, MULTIPLY
from fastreg._planning.routes import Plan, Route
from fastreg._planning.tolerances import EPS, LEVERAGE_SLACK, TEN_DIGITS, TINY
from fastreg._runtime import threads
from fastreg._runtime.thread_limits import serial
from fastreg._solvers.direct.minimum_norm import minimise_norm
from fastreg._solvers.direct.qr import accurate_factor
from fastreg._solvers.direct.reduction import Reduction
from fastreg._solvers.direct.refinement import Inverse, refine
from fastreg._solvers.direct.row_space import RowSpace
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array, filled


class Spectrum(ABC):
    @abstractmethod
    def serves(self, l2: Array) -> Array:
        """Which penalties it solves accurately."""

    @abstractmethod
    def solve(self, l2: Array, target: int) -> Solution: ...

    @abstractmethod
    def left_out_residuals(self, l2: Array, target: int, rescale: bool) -> Array:
        """Each row's residual when it is left out, (n, penalties); NaN where digits are lost.

        With `rescale` the penalty is held against the mean over the other rows, as `cv` does.
        Without, it is held against the sum, as scikit-learn does.
        """


class Decomposition(NamedTuple):
    route: Route
    spectrum: Spectrum
    served: Array  # the positions of its penalties


def decompose(problem: Problem, plan: Plan, l2: Array) -> Iterator[Decomposition]:
    """Decompositions that serve all these penalties between them. Usually there is one."""
    left = filled(len(l2), True, bool)
    if plan.routes[0] is Route.ROW_EIGEN:
        space = RowSpace(problem, penalised=True)
        if len(space.unpenalised) == 0:
            spectrum: Spectrum = RowSpectrum(space)
            left = ~spectrum.serves(l2)
            if not left.all():
                yield Decomposition(Route.ROW_EIGEN, spectrum, np.flatnonzero(~left))
    route = plan.routes[-1]
    reduction = Reduction(problem) if route is Route.REDUCED_EIGEN and left.any() else None
    while left.any():  # each is built for the least penalty that is left, and serves at least that
        base = float(l2[left].min())
        spectrum = ReducedSpectrum(reduction, base) if reduction else ColumnSpectrum(problem, base)
        served = spectrum.serves(l2) & left
        yield Decomposition(route, spectrum, np.flatnonzero(served))
        left &= ~served


class ColumnSpectrum(Spectrum):
    """A generalised eigendecomposition, of the penalty against the system at the penalty `base`.

    With P the penalty weights, the rows of the basis B satisfy

        B (G + base * P) Bᵀ = I        B (base * P) Bᵀ = diag(shares)

    Unlike the eigenvectors of G, this does not care about the columns' units, and it allows
    dependent and unpenalised columns. It costs the Gram matrix and about 10 p³.
    """

    def __init__(self, problem: Problem, base: float) -> None:
        self.problem = problem = problem.with_gram()
        self.base = base
        self.factor, projected = accurate_factor(problem, base)
        self.from_qr = projected is not None
        whitening = self.factor.whitening(problem.data.p)
        root = whitening * np.sqrt(problem.ridge(base))
        shares, rotation = np.linalg.eigh(root @ root.T)
        shares = np.clip(shares, 0.0, 1.0)
        self.a = 1 - shares
        self.b = shares / (base or 1.0)
        self.basis = rotation.T @ whitening
        self.targets = (
            problem.centred.xy @ self.basis.T if projected is None else projected.T @ rotation
        )

    def serves(self, l2: Array) -> Array:
        if self.base == 0 or len(self.b) == 0:
            return np.asarray(l2 == self.base)
        # A column set aside as dependent at this penalty may stand apart at a larger one.
        dependence = self.factor.dependence
        settled = dependence is None or not self.problem.ridge(1)[dependence.columns].any()
        accurate = self._errors(l2) < TEN_DIGITS
        return np.asarray((l2 == self.base) | ((l2 > self.base) & accurate & settled))

    def _errors(self, l2: Array) -> Array:
        """Each eigenvalue is known to the rounding of the largest, which a larger l2 magnifies."""
        return np.asarray(
            8 * EPS * self.b.max(initial=0) * l2 / (1 + self.b.min(initial=np.inf) * l2)
        )

    def solve(self, l2: Array, target: int) -> Solution:
        problem = self.problem
        targets = filled(len(l2), target, np.intp)
        coef = self.targets[target] / (self.a + np.outer(l2, self.b)) @ self.basis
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

            inverse = Inverse(
                solve, conditions[row], tolerances.QR_ERROR * conditions[row] + TEN_DIGITS
            )
            one = solution.take([row])
            if not refine(problem, centred, problem.ridge(l2[row]), inverse, one, targets[:1]):
                one.status[:] = Status.BEYOND_FLOAT64
            solution.put(np.array([row]), one)

    def left_out_residuals(self, l2: Array, target: int, rescale: bool) -> Array:
        problem = self.problem
        centred = self.problem.centred
        job = _LeaveOut(
            self.basis,
            self.targets[target].copy(),
            self.a,
            self.b,
            l2,
            centred.centre,
            centred.y_centre[target],
            problem.intercept,
            problem.data.weight,
            rescale,
        )
        parts = problem.data.total(_left_out_residuals, target, job)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


@dataclass(frozen=True)
class _LeaveOut:
    """What a pass needs of a `ColumnSpectrum`."""

    basis: Array
    target: Array  # in that basis
    a: Array
    b: Array
    l2: Array
    centre: Array
    y_centre: float
    intercept: bool
    weight: float  # of all rows
    rescale: bool


def _left_out_residuals(block: Block, target: int, job: _LeaveOut) -> list[Array]:
    """This block's rows of the result, in a list so that the sum of blocks joins them."""
    X = block.X.for_taking_rows()
    shares = block.row_weights() / job.weight
    y = block.y(target) - job.y_centre
    out = np.empty((X.n, len(job.l2)))
    width = max(X.p, len(job.l2))
    height = max(CACHED_VALUES // width, 64)

    @np.errstate(all="ignore")
    @serial()
    def fill(start: int, stop: int) -> None:
        for rows in threads.slices(start, stop, height):
            dense = as_matrix(X.take_rows(rows).to_array())  # centring it then loses no digits
            Z = np.ascontiguousarray(dense.matmul(job.basis, job.centre))
            l2_factors = 1 - job.rescale * shares[rows]
            leverage, fitted = spectral_sums(Z, job.target, job.a, job.b, job.l2, l2_factors)
            slack = (1 - job.intercept * shares[rows, None]) - shares[rows, None] * leverage
            np.divide(y[rows, None] - fitted, slack, out=out[rows])
            if slack.min() < LEVERAGE_SLACK:
                out[rows][slack < LEVERAGE_SLACK] = np.nan

    seconds = MULTIPLY * X.n * X.p * (X.p + 4 * len(job.l2))
    threads.run(fill, X.n, seconds, workspace=cross_workspace(len(job.basis)) + 4 * height * width)
    return [out]


class RowSpectrum(Spectrum):
    """The eigenvectors U of the row Gram matrix, for wide data: `dual = U (Uᵀy / (a + l2))`.

    The left-out residual of row i is then `dual[i]` over the i-th diagonal of
    `U diag(1 / (a + l2)) Uᵀ`.
    """

    def __init__(self, space: RowSpace) -> None:
        self.space = space
        self.a, self.vectors = np.linalg.eigh(space.row_gram())
        self.targets = space.targets @ self.vectors

    def serves(self, l2: Array) -> Array:
        return np.asarray((self._errors(l2) < tolerances.ROW_EIGEN_ERROR) & (l2 > 0))

    def _errors(self, l2: Array) -> Array:
        """The relative error of a solve."""
        return np.asarray(EPS * self.a[-1] / np.maximum(self.a[0] + l2, TINY))

    def solve(self, l2: Array, target: int) -> Solution:
        rotated = self.targets[target] / (self.a + l2[:, None])
        coef = self.space.coefficients(rotated @ self.vectors.T)
        loss = l2**2 * (rotated**2).sum(axis=1)
        solution = Solution.direct(coef, self.space.problem.intercepts(coef, target), loss)
        errors = self._errors(l2)
        if len(rows := np.flatnonzero(errors > TEN_DIGITS)):

            def inverse(right: Array) -> Array:
                return np.asarray(right @ self.vectors / (self.a + l2[rows, None]) @ self.vectors.T)

            if refined := self.space.solve(
                inverse, errors.max(), l2[rows], np.full(len(rows), target)
            ):
                solution.put(rows, refined)
        return solution

    def left_out_residuals(self, l2: Array, target: int, rescale: bool) -> Array:
        A = self.space.A
        # The intercept's direction is fitted exactly, so it drops out of both sums.
        Z = np.ascontiguousarray(A.without_intercept(self.vectors.T))
        l2_factors = 1 - rescale * A.root_weights**2
        ones = filled(len(self.a), 1.0)
        diagonal, dual = spectral_sums(Z, self.targets[target].copy(), self.a, ones, l2, l2_factors)
        sound = (l2_factors > LEVERAGE_SLACK)[:, None]
        weights = self.space.problem.data.row_weights()
        out = np.zeros((len(weights), len(l2)))
        out[weights > 0] = np.where(sound, dual / diagonal / A.root_weights[:, None], np.nan)
        return out


class ReducedSpectrum(Spectrum):
    """A `ColumnSpectrum` of wide data, after their `Reduction`."""

    def __init__(self, reduction: Reduction, base: float) -> None:
        self.reduction = reduction
        self.inner = ColumnSpectrum(reduction.problem, base)

    def serves(self, l2: Array) -> Array:
        return self.inner.serves(l2)

    def solve(self, l2: Array, target: int) -> Solution:
        return self.reduction.expand(self.inner.solve(l2, target), np.full(len(l2), target))

    def left_out_residuals(self, l2: Array, target: int, rescale: bool) -> Array:
        return self.inner.left_out_residuals(l2, target, rescale)
