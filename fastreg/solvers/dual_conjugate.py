"""Ridge on large wide data: conjugate gradients in the space of rows.

There a preconditioner can hold what slows the method on count data: rows of very different sizes,
and a few columns far heavier than the rest.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types import Array
from ..data.dense import Dense
from ..data.sparse import Sparse
from ..kernels.penalty import EPS
from ..problem import Problem, Solution
from ..progress import Progress
from .accurate_cg import ACCURACY, STOPPED_SHORT
from .conjugate_gradient import ConjugateSteps, dot
from .factor import factorise
from .optimality import tolerated
from .wide import RowSpace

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
    # A preconditioner need not be exact, and float32 halves the time to read these columns.
    scaled = (X.columns(heavy).to_array() - centre[heavy]) / space.centred.sd[heavy]
    H, zero = Dense(scaled.astype(np.float32)), np.zeros(len(heavy))
    gram = Dense(H.array.T).outer(np.zeros(X.n), inverse * root**2, rough=False)
    factor = factorise(gram.copy(), 1 / sizes[heavy], np.ones(len(heavy), bool))
    if factor is None or factor.error > 1e-6 or sizes.max() * inverse.max() > 1e10:
        return lambda residual: inverse * residual  # Woodbury's formula would cancel

    def apply(residual: Array) -> Array:
        along = np.zeros((1, len(heavy)))
        H.transposed_times((root * inverse * residual)[None], zero, along)
        return inverse * (residual - root * H.times(factor.solve(along), zero)[0])

    return apply


def solve_dual(problem: Problem, l2: float, tol: float | None, max_iter: int) -> Solution:
    """Solve `(A @ S @ A.T + l2) @ dual = y`, where S is `RowSpace.scale`, for each target.

    Every column must be penalised. With r the residual of that system, `norm(r)**2` is the duality
    gap, and `norm(r) / (2 * sqrt(l2))` bounds the error of the coefficients in the penalty's norm.
    """
    space = RowSpace(problem, penalised=True)
    if isinstance(space.block.X, Sparse):  # by columns, a step reads X once
        space.block = replace(space.block, X=space.block.X.column_major)
    precondition, parts = _preconditioner(space, l2), []
    for target, y in enumerate(space.targets):
        steps = ConjugateSteps(lambda v: space.row_products(v) + l2 * v, precondition, y.copy())
        dual = np.zeros(len(y))
        with Progress("cg", None) as progress:
            while not (met := _is_met(y, dual, steps.residual, l2, tol)) and steps.count < max_iter:
                dual += steps.next()
                progress.advance()
        parts.append(_result(space, target, dual, l2, tol, steps.count, met))
    return Solution.stack(parts)


def _is_met(y: Array, dual: Array, residual: Array, l2: float, tol: float | None) -> bool:
    gap, yy, along = dot(residual, residual), dot(y, y), dot(dual, y)
    if tol is not None:
        return gap <= tolerated(tol, l2 * along, yy)
    squared_coef = max(along - l2 * dot(dual, dual), EPS * along)
    return gap <= ACCURACY**2 * min(4 * l2 * squared_coef, yy)


def _result(
    space: RowSpace, target: int, dual: Array, l2: float, tol: float | None, done: int, met: bool
) -> Solution:
    coef, y = space.coefficients(dual[None]), space.targets[target]
    residual = y - space.fitted(coef)[0]
    loss, gap = dot(residual, residual), dot(residual - l2 * dual, residual - l2 * dual)
    intercept = space.problem.intercepts(coef, [target])
    solution = Solution.direct("cg", coef, intercept, np.array([loss]))
    solution.n_iter[0], solution.gap[0] = done, gap + 16 * EPS * dot(y, y)
    if tol is None:  # the recurrence cannot see rounding, so look at the true residual too
        met = met and gap <= 4 * ACCURACY**2 * dot(y, y)
        met = met and space.cancellation(dual[None], coef)[0] <= ACCURACY
    else:
        met = gap <= 2 * tolerated(tol, l2 * dot(dual, y), dot(y, y))
    solution.converged[0] = met
    if not met:
        solution.advice = STOPPED_SHORT.format(done)
    return solution
