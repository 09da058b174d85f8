"""More columns than rows: work with the n x n matrix of products between rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import memory
from .._types import NONE, Array, frozen
from ..data.block import Block
from ..data.dense import Dense
from ..data.in_memory import InMemory
from ..data.sparse import Sparse
from ..errors import UnsuitableSolverError
from ..kernels.penalty import EPS
from ..kernels.rank import clears_noise
from ..kernels.tile import TILE
from ..problem import Problem, Solution
from .base import DirectSolver
from .cholesky import ROUGH_ERROR, ROUGH_FROM
from .conjugate_gradient import dot
from .factor import Factor, factorise, graded_qr
from .rank import Noise
from .refinement import relative_size

MOST_CANCELLATION = 1e-12  # the relative error up to which `A.T @ dual` is summed in float64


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

    def cancellation(self, dual: Array, coef: Array) -> Array:
        """The relative rounding error of `coef = coefficients(dual)`, for each row.

        Dependent rows that disagree about y get huge duals, about 1 / l2, whose products cancel.
        """
        live = self.scale > 0
        size = np.einsum("mj,mj,j->m", coef, coef, np.where(live, 1 / self.scale, 0.0))
        terms = (
            dot(self.scale, self.centred.sd**2) * np.einsum("mi,mi->m", dual, dual) / dual.shape[1]
        )
        return np.asarray(EPS * np.sqrt(terms / (size + 1e-300)))

    def precise_coefficients(self, dual: Array) -> Array:
        """`coefficients` of one dual, summed in double-double arithmetic."""
        self.problem.data.count_pass()
        values, zero = frozen(dual * self.root_weights), np.zeros(len(self.scale) + 1)
        high, low = self.block.X.evaluate_precisely(values, NONE, self.centred.centre, zero).parts
        return np.asarray((high + low)[:-2] * self.scale)

    def row_products(self, dual: Array) -> Array:
        """`A @ diag(scale) @ A.T @ dual`, in one read if X is sparse."""
        X, root, intercept = self.block.X, self.root_weights, self.problem.intercept
        if not isinstance(X, Sparse) or (X.shift is not None and not intercept):
            return np.asarray(self.fitted(self.coefficients(dual[None]))[0])
        # Centring X is the same as projecting the intercept's direction out on both sides.
        self.problem.data.count_pass()
        dual = dual - intercept * dot(dual, root) * root
        product = root * X.outer_times(self.scale, root * dual)
        return np.asarray(product - intercept * dot(product, root) * root)

    def solve(
        self, inverse: Callable[[Array], Array], error: float, l2: Array, targets: Array
    ) -> Solution | None:
        """Solve `(A S Aᵀ + l2) @ dual = y` for each l2 and target, with iterative refinement.

        `inverse` solves it up to the relative `error`. None means that refinement did not settle.
        """
        centred, y, l2 = self.centred, self.targets[targets], l2[:, None]
        dual = inverse(y)
        coef = self.coefficients(dual)
        if error > MOST_CANCELLATION:
            for row in np.flatnonzero(self.cancellation(dual, coef) > MOST_CANCELLATION):
                coef[row] = self.precise_coefficients(dual[row])
        size, previous = 1.0, np.inf
        while size * max(error, size / previous) >= 1e-13 and size <= previous / 2:
            step = inverse(y - self.fitted(coef) - l2 * dual)
            change = self.coefficients(step)
            dual += step
            coef += change
            previous = size
            size = relative_size(change * centred.sd, coef * centred.sd, centred.yy[targets])
        if size > previous / 2 and size > 1e-10:
            return None
        loss = ((l2 * dual) ** 2).sum(axis=1)
        return Solution.direct("cholesky", coef, self.problem.intercepts(coef, targets), loss)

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
        problem, K, k = space.problem, space.products(rough), space.problem.data.k
        factor = _sound_factor(space, K, l2, rough)
        if factor is None:
            return None
        solution = space.solve(factor.solve, factor.error, np.full(k, l2), np.arange(k))
        if solution and (l2 == 0 or _sound_factor(space, K, 0.0, rough)):
            solution.rank, solution.condition = len(K) - problem.intercept, np.inf
        return solution


def _sound_factor(space: RowSpace, K: Array, l2: float, rough: bool) -> Factor | None:
    """The factor, if it is accurate and proves that no rows are dependent."""
    problem, n = space.problem, len(K)
    factor = factorise(K, np.full(n, l2), K.diagonal() + l2 > 0, ROUGH_ERROR if rough else 4 * EPS)
    if factor is None or factor.rank < n or factor.error > (1e-3 if rough or l2 > 0 else 1e-6):
        return None
    levels = Noise.of(problem, space.centred, problem.ridge(l2), factor.largest).total
    row_noise = np.sqrt((space.scale * levels**2).sum()) * (space.root_weights * factor.scale).max()
    return factor if clears_noise(factor.smallest, row_noise) else None


@dataclass
class Reduction:
    """A ridge problem on about n columns with the same fitted values, for any l2 above zero."""

    problem: Problem
    expand: Callable[[Solution, Array], Solution]  # given the target of each row


def reduce_columns(problem: Problem) -> Reduction:
    """Rotate the penalised columns into their row space. It is slower than `RowSpace`, and sure."""
    space, data = RowSpace(problem, penalised=True), problem.data
    block, root_scale = data.block, np.sqrt(space.scale)
    assert block is not None
    memory.require(
        5 * block.X.n * data.p, "A factorisation of this wide matrix", 'Use solver="cg".'
    )
    rows = space.block.X.to_array() - space.centred.centre
    if problem.intercept:  # the centre is the mean only up to rounding
        rows -= space.root_weights**2 @ rows
    Q, R, pivots = graded_qr((rows * root_scale).T)
    # Dependent rows leave directions of mere rounding, which a tiny ridge would not hold down.
    noise = Noise.of(problem, space.centred, problem.ridge(1.0), 1.0).arithmetic * root_scale
    in_noise = Q * np.divide(1.0, noise, out=np.zeros(data.p), where=noise > 0)[:, None]
    real = np.abs(R).max(axis=1) * np.sqrt((in_noise**2).mean(axis=0)) > 1
    real[0] = True
    Q, R = Q[:, real], R[real]
    reduced = np.zeros((block.X.n, len(R) + len(space.free)))  # rows of no weight stay zero
    reduced[data.row_weights() > 0] = np.hstack([R.T[np.argsort(pivots)], rows[:, space.free]])
    weights = np.r_[np.ones(len(R)), np.zeros(len(space.free))]

    def expand(solution: Solution, targets: Array) -> Solution:
        coef = solution.coef[:, : len(R)] @ Q.T * root_scale
        coef[:, space.free] = solution.coef[:, len(R) :]
        solution.coef, solution.intercept = coef, problem.intercepts(coef, targets)
        solution.rank = solution.condition = None
        return solution

    source = InMemory(Block(Dense(reduced), block.Y, block.weights))
    return Reduction(Problem(source, problem.intercept, penalty_weights=weights), expand)
