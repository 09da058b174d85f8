"""Orthogonal factorisations, for any conditioning: QR by blocks of rows, and its SVD."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from .. import memory
from .._types import Array
from ..data.sums import Triangle
from ..problem import Problem, Solution
from . import rank
from .base import DirectSolver
from .cholesky import cholesky_factor
from .doubtful import kept_columns, residual_dof
from .factor import Dependence, Factor, describe
from .iterative import top_eigenvalue
from .minimum_norm import dependence, minimise_norm
from .refinement import refine

BEYOND_FLOAT64 = (
    "The problem is too ill-conditioned for float64. Drop nearly dependent columns, "
    "make the weights less uneven, or add an l2 penalty."
)


@dataclass(frozen=True)
class Basis:
    """A factor on a set of independent columns, and the targets that chose that set."""

    factor: Factor
    targets: Array
    projected: Array  # Qᵀy, with a column for every target of the problem


class QR(DirectSolver):
    name = "qr"

    def solve_smooth(self, problem: Problem, l2: float) -> Solution:
        root = triangle(problem)
        bases = choose_bases(problem, root, l2)
        solution = Solution.stack([self._solve(problem, l2, basis) for basis in bases])
        if len(bases) > 1:
            solution = solution.take(np.argsort(np.concatenate([b.targets for b in bases])))
        unpenalised = choose_bases(problem, root, 0.0) if l2 else bases
        return describe(solution, max((b.factor for b in unpenalised), key=lambda f: f.rank))

    def _solve(self, problem: Problem, l2: float, basis: Basis) -> Solution:
        centred, factor, targets = problem.centred(), basis.factor, basis.targets
        coef = np.zeros((len(targets), problem.data.p))
        if len(factor.basic):
            scaled = self.solve_triangle(factor, basis.projected[:, targets])
            coef[:, factor.basic] = scaled.T * factor.scale
        intercepts = problem.intercepts(coef, targets)
        solution = Solution.direct(self.name, coef, intercepts, centred.yy[targets])
        if not refine(problem, centred, problem.ridge(l2), factor, solution, targets):
            solution.converged[:], solution.advice = False, BEYOND_FLOAT64
        minimise_norm(problem, centred, factor, solution, targets)
        return solution

    def solve_triangle(self, factor: Factor, projected: Array) -> Array:
        return np.asarray(scipy.linalg.solve_triangular(factor.L.T, projected))


class SVD(QR):
    name = "svd"

    def solve_triangle(self, factor: Factor, projected: Array) -> Array:
        U, values, Vt = scipy.linalg.svd(factor.L.T)
        factor.largest, factor.smallest = values[0], values[-1]
        return np.asarray(Vt.T @ (U.T @ projected / values[:, None]))


def triangle(problem: Problem) -> Array:
    centred = problem.centred()
    return problem.data.triangle(centred.centre, centred.y_centre, problem.intercept)


def accurate_factor(
    problem: Problem, l2: float, target: int | None = None
) -> tuple[Factor, Array | None]:
    """A factor good to ten digits unrefined; and if that took QR, the targets in its basis.

    It keeps the doubtful columns that `target` keeps, or by default those that any target does.
    """
    factor = cholesky_factor(problem, l2)
    if factor and (factor.error < 1e-10 or not problem.data.has_rows):
        return factor, None
    columns = _Columns(problem, triangle(problem), l2)
    targets = np.arange(problem.data.k) if target is None else np.array([target])
    basis = columns.all_clear() or columns.basis(
        np.unique(np.concatenate([columns.kept(t) for t in targets.tolist()])), targets
    )
    return basis.factor, basis.projected


def choose_bases(problem: Problem, root: Array, l2: float) -> list[Basis]:
    """Bases that cover the targets. There is one, unless they differ over doubtful columns."""
    columns = _Columns(problem, root, l2)
    if basis := columns.all_clear():
        return [basis]
    groups: dict[tuple[int, ...], list[int]] = {}
    for target in range(problem.data.k):
        groups.setdefault(tuple(columns.kept(target)), []).append(target)
    return [columns.basis(np.array(kept, np.intp), np.array(ts)) for kept, ts in groups.items()]


class _Columns:
    """The columns of a triangle `root` of `[X, Y]`, sorted into the three kinds of `rank`."""

    def __init__(self, problem: Problem, root: Array, l2: float) -> None:
        self.problem, self.ridge = problem, problem.ridge(l2)
        self.root, self.live = _with_ridge(root, self.ridge), np.flatnonzero(problem.centred().sd)

    def all_clear(self) -> Basis | None:
        """The basis of all the columns, if a plain QR proves them clear."""
        problem = self.problem
        if len(self.live) > len(self.root):
            return None
        factor, projected = _factor(self._triangle(self.root, self.live), self.live)
        clear = rank.is_clear(problem, problem.centred(), self.ridge, factor)
        return Basis(factor, np.arange(problem.data.k), projected) if clear else None

    @cached_property
    def _judged(self) -> tuple[Array, rank.Noise]:
        """The triangle to judge dependence on, and its noise. Uneven weights would hide rows."""
        problem, root = self.problem, self.root
        if problem.evenly_weighted is not problem.data:
            problem = problem.on(problem.evenly_weighted)
            root = _with_ridge(triangle(problem), self.ridge)
        A = root[:, self.live] / np.linalg.norm(root[:, self.live], axis=0)
        largest = top_eigenvalue(lambda vector: A @ vector @ A, len(self.live), 4) ** 0.5
        return root, rank.Noise.of(problem, problem.centred(), self.ridge, max(largest, 1.0))

    @cached_property
    def _clear(self) -> rank.Split:
        root, noise = self._judged
        return rank.split(root[:, self.live], self.live, noise.total[self.live])

    @cached_property
    def _doubtful(self) -> tuple[Array, Array]:
        """The doubtful columns, and if there are any, the triangle of `[clear, doubtful, Y]`."""
        columns = rank.doubtful_columns(self._clear, self._judged[1])
        if len(columns) == 0:
            return columns, np.empty((0, 0))
        return columns, self._triangle(self.root, np.r_[self._clear.basic, columns])

    def kept(self, target: int) -> Array:
        """The doubtful columns that explain this target."""
        (doubtful, R), clear = self._doubtful, self._clear.basic
        if len(doubtful) == 0:
            return doubtful
        dof = residual_dof(self.problem, self.ridge, clear)
        return kept_columns(self.problem, R, clear, doubtful, target, dof)

    def basis(self, kept: Array, targets: Array) -> Basis:
        """The basis of the clear columns and the `kept` ones."""
        basic = np.concatenate([self._clear.basic, kept])
        factor, projected = _factor(self._triangle(self.root, basic), basic)
        if len(basic) < len(self.live):
            factor.dependence = self._dependence(factor, kept)
        return Basis(factor, targets, projected)

    def _dependence(self, factor: Factor, kept: Array) -> Dependence:
        (root, noise), clear, basic = self._judged, self._clear, factor.basic
        if root is not self.root:
            factor = _factor(self._triangle(root, basic), basic)[0]
        if len(kept):
            clear = _extended(clear, kept, noise.arithmetic)
        residual = np.linalg.norm(clear.residual, axis=0)
        return dependence(factor, clear.others, clear.combination, residual, noise.arithmetic)

    def _triangle(self, root: Array, columns: Array) -> Array:
        """The triangle of some columns of X, followed by Y."""
        chosen = root[:, np.concatenate([columns, np.arange(self.problem.data.p, root.shape[1])])]
        return Triangle.of(np.asfortranarray(chosen)).R if len(root) else chosen


def _extended(clear: rank.Split, kept: Array, noise: Array) -> rank.Split:
    """The split once the `kept` columns are basic too.

    Another column depends on them only if they account for most of its residual. A chance overlap
    between two roundings would tie it to their huge coefficients.
    """
    position = {column: at for at, column in enumerate(clear.others)}
    at, rest = [position[column] for column in kept], ~np.isin(clear.others, kept)
    before, combination = clear.residual[:, rest], clear.combination[:, rest]
    Q, R = np.linalg.qr(clear.residual[:, at])
    after = before - Q @ (Q.T @ before)
    floor = rank.combined_noise(noise, clear.basic, clear.others[rest], combination)
    depends = np.linalg.norm(before, axis=0) > np.maximum(2 * np.linalg.norm(after, axis=0), floor)
    on_kept = scipy.linalg.solve_triangular(R, Q.T @ before) * depends
    return replace(
        clear,
        basic=np.concatenate([clear.basic, kept]),
        others=clear.others[rest],
        combination=np.vstack([combination - clear.combination[:, at] @ on_kept, on_kept]),
        residual=np.where(depends, after, before),
    )


def _with_ridge(root: Array, ridge: Array) -> Array:
    if not ridge.any():
        return root
    memory.require(4 * root.shape[1] ** 2, "QR with a ridge", 'Use solver="auto" or "cg".')
    return np.vstack([root, np.sqrt(ridge)[:, None] * np.eye(len(ridge), root.shape[1])])


def _factor(R: Array, columns: Array) -> tuple[Factor, Array]:
    """The factor in the leading block of a triangle, and the targets in its basis."""
    size = len(columns)
    scale = 1 / np.linalg.norm(R[:size, :size], axis=0)
    L = np.ascontiguousarray((R[:size, :size] * scale).T)
    return Factor.of(L, scale, columns, None), R[:size, size:]
