"""Ridge on large wide data: conjugate gradients on the dual system of `row_space`.

    (A S Aᵀ + l2) @ dual = y

A step is one read of X. With r the residual of that system, `norm(r)**2` is the duality gap, and
`norm(r) / (2 * sqrt(l2))` bounds the error of the coefficients in the penalty's norm. In this space
a preconditioner can hold what slows the method on count data: rows of very different sizes, and a
few columns far heavier than the rest. Each column that `row_space` sets apart costs one more solve.
"""

from collections.abc import Callable

import numpy as np

from fastreg._data.convert import as_matrix
from fastreg._kernels.optimality import allowed_gap, gap_error
from fastreg._planning.costs import HEAVY_COLUMNS, MOST_EXTRA_SOLVES
from fastreg._planning.tolerances import (
    CG_ACCURACY,
    DROWNING_COLUMN,
    EPS,
    TRUSTED_ERROR,
    WOODBURY_RANGE,
)
from fastreg._runtime.progress import Progress
from fastreg._solvers.direct.factor import factorise
from fastreg._solvers.direct.row_space import Duals, RowSpace
from fastreg._solvers.direct.woodbury import Woodbury
from fastreg._solvers.iterative.conjugate_gradient import ConjugateGradients
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps, scaling_by
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array, dot, row_dots


def solve_dual_cg(problem: Problem, l2: float, options: SolverOptions) -> Solution | None:
    """With a `tol` it stops on the objective, and otherwise on the coefficients."""
    space = RowSpace(problem, True, MOST_EXTRA_SOLVES, heavy=DROWNING_COLUMN)
    limit = ConjugateGradients.default_max_iter if options.max_iter is None else options.max_iter
    precondition = _preconditioner(space, l2)
    row_gram_matmul = space.A.row_gram_operator(space.scale)

    def matmul(dual: Array) -> Array:
        return row_gram_matmul(dual) + l2 * dual

    def solve(y: Array, tol: float | None) -> tuple[Array, ConjugateSteps]:
        steps = ConjugateSteps(matmul, precondition, y.copy())
        dual = np.zeros(len(y))
        with Progress("cg", None) as progress:
            while steps.count < limit and not _is_met(y, dual, steps.residual, l2, tol):
                steps.add_to(dual)
                progress.advance()
        return dual, steps

    # The columns H that are apart join as in `woodbury`. Their part of y is taken off first, so
    # that the steps resolve the rest of it.
    H = space.apart_columns
    solved = np.array([solve(column, None)[0] for column in H]).reshape(H.shape)
    woodbury = Woodbury(space, H, solved[None], np.ones(1))
    if not woodbury.is_sound[0]:
        return None
    parts = []
    for target, y in enumerate(space.targets):
        apart = woodbury.coefficients(row_dots(solved, y))
        rest = y - row_dots(H.T, apart)
        dual, steps = solve(rest, options.tol)
        change = woodbury.coefficients(row_dots(H, dual) - space.apart_weights * apart)
        duals = Duals((dual - row_dots(solved.T, change))[None], (apart + change)[None])
        parts.append(_result(space, target, rest, duals, steps, l2, options.tol))
    return Solution.stack(parts)


def _is_met(y: Array, dual: Array, residual: Array, l2: float, tol: float | None) -> bool:
    gap = dot(residual, residual)
    along = dot(dual, y)  # times l2, it is the objective
    if tol is not None:
        return gap <= allowed_gap(tol, l2 * along, dot(y, y))
    squared_coef = max(along - l2 * dot(dual, dual), EPS * along)
    return gap <= CG_ACCURACY**2 * min(4 * l2 * squared_coef, dot(y, y))


def _result(
    space: RowSpace,
    target: int,
    y: Array,
    duals: Duals,
    steps: ConjugateSteps,
    l2: float,
    tol: float | None,
) -> Solution:
    """`y` is the part of the target that the steps solved for."""
    dual = duals.dual[0]
    coef = space.coefficients(duals)
    residual = space.targets[target] - space.A.matmul(coef)[0]
    solution = space.solution(coef, np.array([dot(residual, residual)]), np.array([target]))
    # The recurrence cannot see rounding, so the true residual must agree, within a factor of two.
    true_residual = residual - l2 * dual
    gap = dot(true_residual, true_residual)
    if tol is None:
        met = _is_met(y, dual, steps.residual, l2, None) and gap <= (2 * CG_ACCURACY) ** 2 * dot(
            y, y
        )
        met = met and space.cancellation(dual[None], coef)[0] <= CG_ACCURACY
    else:
        met = _is_met(y, dual, true_residual / 2**0.5, l2, tol)
    solution.n_iter[0] = steps.count
    solution.gap[0] = gap + gap_error(0.0, dot(y, y) ** 0.5)
    solution.status[0] = Status.CONVERGED if met else Status.UNSETTLED_COEFFICIENTS
    return solution


def _preconditioner(space: RowSpace, l2: float) -> Callable[[Array], Array]:
    """The inverse of `D + H S Hᵀ`, where H holds the heavy columns and D the diagonal of the rest.

    By Woodbury's formula that is `D⁻¹ - D⁻¹ H (S⁻¹ + Hᵀ D⁻¹ H)⁻¹ Hᵀ D⁻¹`.
    """
    A = space.A
    sd = space.centred.sd
    sizes = space.scale * sd**2
    heavy = _heavy_columns(sizes, l2, A.n, most=min(HEAVY_COLUMNS, 3 * A.values_per_row))
    light_scale = space.scale.copy()
    light_scale[heavy] = 0.0
    inverse = 1 / (l2 + A.row_norms(light_scale))
    if len(heavy) == 0 or sizes.max() * inverse.max() > WOODBURY_RANGE:
        return scaling_by(inverse)
    # A preconditioner need not be exact, and float32 halves the time to read these columns.
    scaled = (A.dense_columns(heavy) / sd[heavy]).astype(np.float32)
    H = as_matrix(scaled)
    zero = np.zeros(len(heavy))
    gram = as_matrix(scaled.T).row_gram(np.zeros(A.n), inverse)
    factor = factorise(gram.copy(), 1 / sizes[heavy], np.ones(len(heavy), bool))
    if factor is None or factor.error > TRUSTED_ERROR:
        return scaling_by(inverse)

    def apply(residual: Array) -> Array:
        along = factor.solve(H.rmatmul((inverse * residual)[None], zero))
        return np.asarray(inverse * (residual - H.matmul(along, zero)[0]))

    return apply


def _heavy_columns(sizes: Array, l2: float, n: int, most: int) -> Array:
    """The largest columns, if each gives an eigenvalue twice the typical one of the others."""
    top = sizes.max()
    if top <= 2 * (l2 + (sizes.sum() - most * top) / n):  # the quick case, where none stands out
        return np.empty(0, np.intp)
    largest = np.argpartition(-sizes, min(most, len(sizes) - 1))[:most]
    typical = l2 + (sizes.sum() - sizes[largest].sum()) / n
    return np.sort(largest[sizes[largest] > 2 * typical])
