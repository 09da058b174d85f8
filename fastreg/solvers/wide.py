"""More columns than rows: work with the n x n matrix of products between rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import memory
from .._types import Array
from ..data.block import Block
from ..data.dense import Dense
from ..data.in_memory import InMemory
from ..errors import UnsuitableSolverError
from ..kernels.penalty import EPS
from ..kernels.tile import TILE
from ..problem import Problem, Solution
from .base import DirectSolver
from .cholesky import ROUGH_ERROR, ROUGH_FROM
from .factor import Factor, factorise, graded_qr, noise, relative_size


def is_wide(problem: Problem) -> bool:
    return problem.data.block is not None and problem.data.p > problem.data.n


class RowSpace:
    """With `A = root_weights * (X - centre)`, coefficients are `scale * (A.T @ dual)`."""

    def __init__(self, problem: Problem, penalised: bool) -> None:
        block, self.centred = problem.data.block, problem.centred()
        assert block is not None
        if problem.data.n < block.X.n:
            block = block.rows(np.flatnonzero(block.weights))
            block.statistics(gram=False)  # moves a sparse matrix's shift where it is needed
        self.problem, self.block, n = problem, block, block.X.n
        weights = block.weights if len(block.weights) else np.ones(n)
        self.root_weights = np.sqrt(weights / weights.sum())
        targets = (block.Y.array - self.centred.y_centre).T
        mean = problem.intercept * (targets * self.root_weights**2).sum(axis=1)[:, None]
        self.targets = (targets - mean) * self.root_weights
        metric = problem.ridge(1.0) if penalised else np.ones(problem.data.p)
        self.free = np.flatnonzero((metric == 0) & (self.centred.sd > 0))
        self.scale = np.divide(
            1.0, metric, out=np.zeros(len(metric)), where=metric * self.centred.sd > 0
        )

    def products(self, rough: bool = False) -> Array:
        """The lower triangle of `A @ diag(scale) @ A.T`, raised along the intercept's direction."""
        root, way_out = self.root_weights, 'Use solver="cg".'
        memory.require(5 * len(root) ** 2, f"The products of {len(root):,} rows", way_out)
        self.problem.data.count_pass()
        K = self.block.X.outer(self.centred.centre, self.scale, rough) * root
        if self.problem.intercept:  # centring left that direction with an eigenvalue of zero
            K += root * ((self.scale * self.centred.sd**2).sum() / len(root) or 1.0)
        K *= root[:, None]
        return K

    def coefficients(self, dual: Array) -> Array:
        self.problem.data.count_pass()
        p = len(self.scale)
        out = np.zeros((len(dual) + TILE, p + TILE))
        self.block.X.transposed_times(dual * self.root_weights, self.centred.centre, out)
        coef = out[: len(dual), :p]
        coef *= self.scale
        return coef

    def fitted(self, coef: Array) -> Array:
        """`coef @ A.T`"""
        self.problem.data.count_pass()
        fitted = self.block.X.times(coef, self.centred.centre) * self.root_weights
        if self.problem.intercept:  # the centre is the mean only up to rounding
            fitted -= (fitted * self.root_weights).sum(axis=1)[:, None] * self.root_weights
        return fitted


class DualCholesky(DirectSolver):
    name = "cholesky"

    def solve_smooth(self, problem: Problem, l2: float) -> Solution:
        space = RowSpace(problem, penalised=l2 > 0)
        n, sizes = problem.data.n, np.sqrt(space.scale) * space.centred.sd
        in_range = 1e-10 < sizes.max() < 1e10 and not problem.data.sparse
        for rough in [True, False] if n >= ROUGH_FROM * problem.data.k and in_range else [False]:
            if len(space.free) == 0 and (solution := self._solve(space, l2, rough)):
                return solution
        raise UnsuitableSolverError(
            'This wide problem is too ill-conditioned for solver="cholesky", or has unpenalised '
            'columns. Use solver="auto" or "qr".'
        )

    def _solve(self, space: RowSpace, l2: float, rough: bool) -> Solution | None:
        problem, centred, K = space.problem, space.centred, space.products(rough)
        factor = _sound_factor(space, K, l2, rough)
        if factor is None:
            return None
        dual, coef = np.zeros(space.targets.shape), np.zeros(centred.xy.shape)
        residuals, previous = space.targets, np.inf
        while True:  # the first step is the solve, and the others refine it
            step = factor.solve(residuals - l2 * dual)
            change = space.coefficients(step)
            dual, coef = dual + step, coef + change
            size = relative_size(change * centred.sd, coef * centred.sd, centred.yy)
            if size * max(factor.error, size / previous) < 1e-13 or size > previous / 2:
                break
            residuals, previous = space.targets - space.fitted(coef), size
        if size > previous / 2 and size > 1e-10:
            return None
        loss = l2**2 * (dual**2).sum(axis=1)
        solution = Solution.direct(self.name, coef, problem.intercepts(coef, slice(None)), loss)
        if l2 == 0 or _sound_factor(space, K, 0.0, rough):
            solution.rank, solution.condition = len(K) - problem.intercept, np.inf
        return solution


def _sound_factor(space: RowSpace, K: Array, l2: float, rough: bool) -> Factor | None:
    """The factor, if it is accurate and proves that no rows are dependent."""
    problem, n = space.problem, len(K)
    factor = factorise(K, np.full(n, l2), K.diagonal() + l2 > 0, ROUGH_ERROR if rough else 4 * EPS)
    if factor is None or factor.rank < n or factor.error > (1e-3 if rough else 1e-6):
        return None
    levels = noise(problem, space.centred, problem.ridge(l2))
    row_noise = np.sqrt((space.scale * levels**2).sum()) * (space.root_weights * factor.scale).max()
    return factor if factor.smallest > 4 * row_noise else None


@dataclass
class Reduction:
    """A ridge problem on about n columns with the same fitted values, for any l2 above zero."""

    problem: Problem
    expand: Callable[[Solution, Array], Solution]  # given the target of each row


def reduce_columns(problem: Problem) -> Reduction:
    """Rotate the penalised columns into their row space. It is slower than `RowSpace`, and sure."""
    space, data = RowSpace(problem, penalised=True), problem.data
    block, centre, root_scale = data.block, space.centred.centre, np.sqrt(space.scale)
    assert block is not None
    memory.require(
        5 * block.X.n * data.p, "A factorisation of this wide matrix", 'Use solver="cg".'
    )
    rows = block.X.to_array() - centre
    Q, R, pivots = graded_qr((rows * root_scale).T)
    reduced = np.hstack([R.T[np.argsort(pivots)], rows[:, space.free]])
    weights = np.r_[np.ones(len(R)), np.zeros(len(space.free))]

    def expand(solution: Solution, targets: Array) -> Solution:
        coef = solution.coef[:, : len(R)] @ Q.T * root_scale
        coef[:, space.free] = solution.coef[:, len(R) :]
        solution.coef, solution.intercept = coef, problem.intercepts(coef, targets)
        solution.rank = solution.condition = None
        return solution

    source = InMemory(Block(Dense(reduced), block.Y, block.weights))
    return Reduction(Problem(source, problem.intercept, penalty_weights=weights), expand)
