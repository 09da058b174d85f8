"""Ridge at many penalties from one decomposition, and its exact leave-one-out errors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from .._types import Array
from ..data import threads
from ..data.block import CACHED_VALUES, Block
from ..data.dense import MULTIPLY, Dense
from ..data.thread_limits import serial
from ..kernels.leave_one_out import spectral_sums
from ..kernels.penalty import EPS
from ..kernels.products import cross_workspace
from ..problem import Problem, Solution
from .minimum_norm import minimise_norm
from .qr import BEYOND_FLOAT64, accurate_factor
from .refinement import Inverse, refine
from .wide import Reduction, RowSpace, is_wide, reduce_columns

ACCURACY = 1e-10  # a decomposition serves the penalties at which its error is about this or less


class Spectrum(ABC):
    """A basis in which the ridge system is diagonal, with entries `a + b * l2`."""

    a: Array
    b: Array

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


class ColumnSpectrum(Spectrum):
    """Diagonalises the penalty against the system at the penalty `base`.

    Unlike eigenvectors of the Gram matrix, this does not care about the columns' units, and allows
    dependent and unpenalised columns.
    """

    def __init__(self, problem: Problem, base: float) -> None:
        self.problem, self.base = problem, base
        self.factor, projected = accurate_factor(problem, base)
        self.from_qr = projected is not None
        whitening = self.factor.whitening(problem.data.p)
        root = whitening * np.sqrt(problem.ridge(base))
        shares, rotation = np.linalg.eigh(root @ root.T)
        shares = np.clip(shares, 0.0, 1.0)
        self.a, self.b, self.basis = 1 - shares, shares / (base or 1.0), rotation.T @ whitening
        self.targets = (
            problem.centred().xy @ self.basis.T if projected is None else projected.T @ rotation
        )

    def serves(self, l2: Array) -> Array:
        if self.base == 0 or len(self.b) == 0:
            return np.asarray(l2 == self.base)
        error = 8 * EPS * self.b.max() * l2 / (1 + self.b.min() * l2)
        # A column set aside as dependent at this penalty may stand apart at a larger one.
        settled = (
            self.factor.dependence is None
            or not self.problem.ridge(1)[self.factor.dependence.columns].any()
        )
        return np.asarray((l2 == self.base) | ((l2 > self.base) & (error < ACCURACY) & settled))

    def solve(self, l2: Array, target: int) -> Solution:
        problem, targets = self.problem, np.full(len(l2), target)
        coef = self.targets[target] / (self.a + np.outer(l2, self.b)) @ self.basis
        solution = Solution.direct(
            "eigen", coef, problem.intercepts(coef, targets), problem.losses(coef, targets)
        )
        if problem.data.has_rows and self.from_qr:
            self._refine(l2, targets, solution)
        minimise_norm(problem, problem.centred(), self.factor, solution, targets)
        if self.factor.error > 1e-6 and not problem.data.has_rows:
            solution.converged[:] = False
            solution.advice = (
                "X is too ill-conditioned for its moments alone. Use larger penalties."
            )
        return solution

    def _refine(self, l2: Array, targets: Array, solution: Solution) -> None:
        """Refine the solutions whose penalties leave the system ill-conditioned.

        A QR solve has the relative error `eps * κ * (1 + κ * norm(residual) / norm(coef))`.
        """
        problem, centred = self.problem, self.problem.centred()
        diagonals = self.a + np.outer(l2, self.b)
        lengths = ((self.basis * centred.sd) ** 2).sum(axis=1)
        conditions = self.factor.largest * np.sqrt((lengths / diagonals).max(axis=1, initial=0))
        sizes = np.linalg.norm(solution.coef * centred.sd, axis=1) + 1e-300
        errors = EPS * conditions * (1 + conditions * np.sqrt(solution.loss) / sizes)
        for row in np.flatnonzero(errors > ACCURACY):

            def solve(right: Array, diagonal: Array = diagonals[row]) -> Array:
                return np.asarray(right @ self.basis.T / diagonal @ self.basis)

            inverse = Inverse(solve, conditions[row], 32 * EPS * conditions[row] + ACCURACY)
            one = solution.take([row])
            if not refine(problem, centred, problem.ridge(l2[row]), inverse, one, targets[:1]):
                one.converged[:], solution.advice = False, BEYOND_FLOAT64
            solution.put(np.array([row]), one)

    def left_out_residuals(self, l2: Array, target: int, rescale: bool) -> Array:
        centred, data = self.problem.centred(), self.problem.data
        spectrum = self.basis, self.targets[target].copy(), self.a, self.b, l2
        model = centred.centre, centred.y_centre[target], self.problem.intercept
        parts = data.total(_left_out_residuals, target, data.weight, rescale, spectrum, model)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _left_out_residuals(
    block: Block,
    target: int,
    weight: float,
    rescale: bool,
    spectrum: tuple[Array, ...],
    model: tuple[Array, float, bool],
) -> list[Array]:
    (basis, c, a, b, l2), (centre, y_centre, intercept) = spectrum, model
    shares = (block.weights if len(block.weights) else np.ones(block.X.n)) / weight
    X = block.X if isinstance(block.X, Dense) else block.X.row_major
    y, out = block.y(target) - y_centre, np.empty((X.n, len(l2)))
    step = max(CACHED_VALUES // max(X.p, len(l2)), 64)

    @np.errstate(all="ignore")
    def fill(start: int, stop: int) -> None:
        for rows in threads.slices(start, stop, step):
            with serial():
                Z = np.ascontiguousarray(
                    Dense(np.asarray(X.rows(rows).to_array())).times(basis, centre)
                )
            leverage, fitted = spectral_sums(Z, c, a, b, l2, 1 - rescale * shares[rows])
            slack = (1 - intercept * shares[rows, None]) - shares[rows, None] * leverage
            np.divide(y[rows, None] - fitted, slack, out=out[rows])
            if slack.min() < 1e-6:
                out[rows][slack < 1e-6] = np.nan

    seconds = MULTIPLY * X.n * X.p * (X.p + 4 * len(l2))
    workspace = cross_workspace(len(basis)) + 4 * step * max(X.p, len(l2))
    threads.run(fill, X.n, seconds, workspace=workspace)
    return [out]


class RowSpectrum(Spectrum):
    """The eigenvectors of the products between rows, for wide data."""

    def __init__(self, space: RowSpace) -> None:
        self.space = space
        self.a, self.vectors = np.linalg.eigh(space.products())
        self.b, self.targets = np.ones(len(self.a)), space.targets @ self.vectors

    def serves(self, l2: Array) -> Array:
        return np.asarray((self._errors(l2) < 30 * ACCURACY) & (l2 > 0))

    def _errors(self, l2: Array) -> Array:
        """The relative error of a solve. Up to 30 times `ACCURACY`, one refinement removes it."""
        return np.asarray(EPS * self.a[-1] / np.maximum(self.a[0] + l2, 1e-300))

    def solve(self, l2: Array, target: int) -> Solution:
        rotated = self.targets[target] / (self.a + l2[:, None])
        coef = self.space.coefficients(rotated @ self.vectors.T)
        loss = l2**2 * (rotated**2).sum(axis=1)
        solution = Solution.direct("eigen", coef, self.space.problem.intercepts(coef, target), loss)
        errors = self._errors(l2)
        if len(rows := np.flatnonzero(errors > ACCURACY)):

            def inverse(right: Array) -> Array:
                return np.asarray(right @ self.vectors / (self.a + l2[rows, None]) @ self.vectors.T)

            targets = np.full(len(rows), target)
            if refined := self.space.solve(inverse, errors.max(), l2[rows], targets):
                solution.put(rows, refined)
        return solution

    def left_out_residuals(self, l2: Array, target: int, rescale: bool) -> Array:
        problem, root = self.space.problem, self.space.root_weights
        vectors = self.vectors
        if problem.intercept:  # that direction is fitted exactly, so it drops out of both sums
            vectors = vectors - np.outer(root, root @ vectors)
        factors = 1 - rescale * root**2
        squares, dual = spectral_sums(
            vectors.T.copy(), self.targets[target].copy(), self.a, self.b, l2, factors
        )
        residuals = np.where((factors > 1e-6)[:, None], dual / squares / root[:, None], np.nan)
        if len(problem.data.weights) == 0:
            return residuals
        out = np.zeros((len(problem.data.weights), len(l2)))
        out[problem.data.weights > 0] = residuals
        return out


class ReducedSpectrum(Spectrum):
    """A `ColumnSpectrum` of wide data, after `reduce_columns`."""

    def __init__(self, reduction: Reduction, base: float) -> None:
        self.reduction, self.inner = reduction, ColumnSpectrum(reduction.problem, base)

    def serves(self, l2: Array) -> Array:
        return self.inner.serves(l2)

    def solve(self, l2: Array, target: int) -> Solution:
        return self.reduction.expand(self.inner.solve(l2, target), np.full(len(l2), target))

    def left_out_residuals(self, l2: Array, target: int, rescale: bool) -> Array:
        return self.inner.left_out_residuals(l2, target, rescale)


Decompositions = list[tuple[Spectrum, Array]]


def spectra(problem: Problem, l2: Array) -> Iterator[tuple[Spectrum, Array]]:
    """Decompositions, each with the positions of the penalties it serves. Usually there is one."""
    left, reduction = np.ones(len(l2), bool), None
    wide = is_wide(problem) and not problem.data.has_gram
    data = problem.data
    by_rows = wide or (data.block is not None and data.n == data.p > 200 and not data.has_gram)
    if by_rows and len((space := RowSpace(problem, penalised=True)).free) == 0:
        spectrum: Spectrum = RowSpectrum(space)
        if (served := spectrum.serves(l2)).any():
            yield spectrum, np.flatnonzero(served)
        left &= ~served
    while left.any():
        base = float(l2[left].min())
        if wide:
            reduction = reduction or reduce_columns(problem)
            spectrum = ReducedSpectrum(reduction, base)
        else:
            spectrum = ColumnSpectrum(problem, base)
        served = spectrum.serves(l2) & left
        yield spectrum, np.flatnonzero(served)
        left &= ~served
