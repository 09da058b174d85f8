"""Ridge on large wide data: conjugate gradients in the space of rows.

There a preconditioner can hold what slows the method on count data: rows of very different sizes,
and a few columns far heavier than the rest.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types import Array, frozen
from ..data.dense import Dense
from ..data.sparse import Sparse
from ..kernels.penalty import EPS
from ..problem import Problem, Solution
from ..progress import Progress
from .conjugate_gradient import ConjugateGradient, conjugate_steps, dot
from .factor import factorise
from .optimality import tolerated
from .wide import RowSpace

TOL = 1e-12
MOST_HEAVY_COLUMNS = 384


def _preconditioner(space: RowSpace, l2: float) -> Callable[[Array], Array]:
    """The inverse of the heavy columns' products plus the diagonal of the others', by Woodbury."""
    X, centre, root = space.block.X, space.centred.centre, space.root_weights
    sizes = space.scale * space.centred.sd**2
    heavy = np.argsort(-sizes)[: min(MOST_HEAVY_COLUMNS, 3 * X.stored // X.n)]
    heavy = np.sort(heavy[sizes[heavy] > 2 * (l2 + (sizes.sum() - sizes[heavy].sum()) / X.n)])
    light = space.scale.copy()
    light[heavy] = 0.0
    inverse = 1 / (l2 + root**2 * np.maximum(X.row_norms(centre, light), 0.0))
    if len(heavy) == 0:
        return lambda residual: inverse * residual
    H, centre, weights = Dense(X.columns(heavy).to_array()), centre[heavy], inverse * root**2
    gram = H.cross(centre, H, centre, frozen(weights))[0].copy()
    factor = factorise(gram, 1 / space.scale[heavy], np.ones(len(heavy), bool))
    if factor is None or factor.error > 1e-6 or sizes.max() * inverse.max() > 1e10:
        return lambda residual: inverse * residual  # Woodbury's formula would cancel

    def apply(residual: Array) -> Array:
        along = np.zeros((1, len(heavy)))
        H.transposed_times((root * inverse * residual)[None], centre, along)
        return inverse * (residual - root * H.times(factor.solve(along), centre)[0])

    return apply


def solve_dual(problem: Problem, l2: float, tol: float | None, max_iter: int | None) -> Solution:
    """Every column must be penalised. The squared residual of the system is the duality gap."""
    space, limit = RowSpace(problem, penalised=True), max_iter or ConjugateGradient.default_max_iter
    if isinstance(space.block.X, Sparse) and problem.data.p > 2 * problem.data.n:
        # By columns, both products reach at random into the shorter vector.
        space.block = replace(space.block, X=space.block.X.column_major)
    precondition, parts = _preconditioner(space, l2), []

    def times(dual: Array) -> Array:
        return space.fitted(space.coefficients(dual[None]))[0] + l2 * dual

    for target, y in enumerate(space.targets):
        dual, residual, done, yy = np.zeros(len(y)), y.copy(), 0, dot(y, y)
        steps = conjugate_steps(times, precondition, residual)
        with Progress("cg", None) as progress:
            while done < limit and dot(residual, residual) > tolerated(
                tol or TOL, l2 * dot(dual, y), yy
            ):
                dual += next(steps)
                done += 1
                progress.advance()
        parts.append(_result(space, target, dual, l2, done, tol or TOL))
    return Solution.stack(parts)


def _result(
    space: RowSpace, target: int, dual: Array, l2: float, done: int, tol: float
) -> Solution:
    coef, y = space.coefficients(dual[None]), space.targets[target]
    residual = y - space.fitted(coef)[0]
    loss, gap = dot(residual, residual), dot(residual - l2 * dual, residual - l2 * dual)
    solution = Solution.direct(
        "cg", coef, space.problem.intercepts(coef, [target]), np.array([loss])
    )
    solution.n_iter[0], solution.gap[0] = done, gap + 16 * EPS * dot(y, y)
    solution.converged[0] = gap <= 2 * tolerated(tol, l2 * dot(dual, y), dot(y, y))
    if not solution.converged[0]:
        solution.advice = f"Conjugate gradients stopped short after {done:,} steps. Raise max_iter."
    return solution
