"""Choose independent columns from the triangle of a QR factorisation, by the rule in `rank`."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from fastreg._data.triangle import Triangle
from fastreg._lazy import lazy
from fastreg._planning.costs import GRAM_COPIES
from fastreg._runtime import memory
from fastreg._solvers.direct import rank
from fastreg._solvers.direct.doubtful import kept_columns, residual_dof
from fastreg._solvers.direct.factor import Dependence, Factor
from fastreg._solvers.direct.minimum_norm import dependence
from fastreg._solvers.power_method import top_eigenvalue
from fastreg._solvers.problem import Problem
from fastreg._types import Array


@dataclass(frozen=True)
class Basis:
    """A factor on a set of independent columns, and the targets that chose that set."""

    factor: Factor
    targets: Array
    projected: Array  # Qᵀy, with a column for every target of the problem


def triangle(problem: Problem) -> Array:
    """One pass: the R of the centred `[X, Y]`. Its columns have the same products as theirs."""
    centred = problem.centred
    return problem.data.triangle(centred.centre, centred.y_centre, problem.intercept)


class ColumnChoice:
    """The columns of a triangle `root` of `[X, Y]`, sorted into the three kinds of `rank`."""

    def __init__(self, problem: Problem, root: Array, l2: float) -> None:
        self.problem = problem
        self.ridge = problem.ridge(l2)
        self.root = _with_ridge(root, self.ridge)
        self.live = np.flatnonzero(problem.centred.sd)

    def bases(self) -> list[Basis]:
        """Bases that cover the targets. There is one, unless they differ over doubtful columns."""
        if basis := self._all_clear():
            return [basis]
        groups: dict[tuple[int, ...], list[int]] = {}
        for target in range(self.problem.data.k):
            groups.setdefault(tuple(self._kept(target)), []).append(target)
        return [self._basis(np.array(kept, np.intp), np.array(ts)) for kept, ts in groups.items()]

    def common_basis(self, targets: Array) -> Basis:
        """One basis, with each doubtful column that any of these targets keeps."""
        if basis := self._all_clear():
            return basis
        kept = np.unique(np.concatenate([self._kept(target) for target in targets.tolist()]))
        return self._basis(kept, targets)

    def _all_clear(self) -> Basis | None:
        """The basis of all the columns, if a plain QR proves them clear."""
        problem = self.problem
        if len(self.live) > len(self.root):
            return None
        factor, projected = _factor(self._triangle(self.root, self.live), self.live)
        clear = rank.is_clear(problem, problem.centred, self.ridge, factor)
        return Basis(factor, np.arange(problem.data.k), projected) if clear else None

    @lazy
    def _judged(self) -> tuple[Array, rank.Noise]:
        """The triangle to judge dependence on, and its noise. Uneven weights would hide rows."""
        problem = self.problem
        root = self.root
        if problem.evenly_weighted is not problem.data:
            problem = problem.on(problem.evenly_weighted)
            root = _with_ridge(triangle(problem), self.ridge)
        A = root[:, self.live] / np.linalg.norm(root[:, self.live], axis=0)
        largest = top_eigenvalue(lambda vector: A @ vector @ A, len(self.live), 4) ** 0.5
        return root, rank.Noise.of(problem, problem.centred, self.ridge, max(largest, 1.0))

    @lazy
    def _clear(self) -> rank.Split:
        root, noise = self._judged
        return rank.split(root[:, self.live], self.live, noise.total[self.live])

    @lazy
    def _doubtful(self) -> tuple[Array, Array]:
        """The doubtful columns, and if there are any, the triangle of `[clear, doubtful, Y]`."""
        columns = rank.doubtful_columns(self._clear, self._judged[1])
        if len(columns) == 0:
            return columns, np.empty((0, 0))
        return columns, self._triangle(self.root, np.r_[self._clear.basic, columns])

    def _kept(self, target: int) -> Array:
        """The doubtful columns that explain this target."""
        (doubtful, R) = self._doubtful
        clear = self._clear.basic
        if len(doubtful) == 0:
            return doubtful
        dof = residual_dof(self.problem, self.ridge, clear)
        return kept_columns(self.problem, R, clear, doubtful, target, dof)

    def _basis(self, kept: Array, targets: Array) -> Basis:
        """The basis of the clear columns and the `kept` ones."""
        basic = np.concatenate([self._clear.basic, kept])
        factor, projected = _factor(self._triangle(self.root, basic), basic)
        if len(basic) < len(self.live):
            factor.dependence = self._dependence(factor, kept)
        return Basis(factor, targets, projected)

    def _dependence(self, factor: Factor, kept: Array) -> Dependence:
        (root, noise) = self._judged
        clear = self._clear
        basic = factor.basic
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
    at = [position[column] for column in kept]
    rest = ~np.isin(clear.others, kept)
    before = clear.residual[:, rest]
    combination = clear.combination[:, rest]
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
    """A ridge equals a row for each column, with the root of its penalty and a y of zero."""
    if not ridge.any():
        return root
    memory.require(
        GRAM_COPIES * root.shape[1] ** 2, "QR with a ridge", 'Use solver="auto" or "cg".'
    )
    return np.vstack([root, np.sqrt(ridge)[:, None] * np.eye(len(ridge), root.shape[1])])


def _factor(R: Array, columns: Array) -> tuple[Factor, Array]:
    """The factor in the leading block of a triangle, and the targets in its basis."""
    size = len(columns)
    scale = 1 / np.linalg.norm(R[:size, :size], axis=0)
    L = np.ascontiguousarray((R[:size, :size] * scale).T)
    return Factor.of(L, scale, columns, None), R[:size, size:]
