"""The active-set method on a QR factor, for supports too ill-conditioned for a Gram matrix."""

import numpy as np
import scipy.linalg

from .._types import Array
from ..data.block import Block
from ..kernels import penalty as kernels
from ..kernels.penalty import EPS, Penalty
from ..problem import Problem, Solution

LARGEST = 400  # columns; each step is a fresh QR

_UNSURE = (
    "The columns in the model are too nearly dependent to prove the answer optimal. "
    "Add an l2 penalty, or centre columns before taking their powers and products."
)


def redo_carefully(
    problem: Problem,
    target: int,
    columns: Array,
    l1: Array,
    l2: Array,
    rows: Array,
    solution: Solution,
) -> None:
    """Solve these rows of `solution` again on `columns`, or trust only what their gaps prove."""
    data, centred, skip = problem.data, problem.centred(), int(problem.intercept)
    columns = np.arange(data.p) if data.p <= LARGEST else columns
    if len(columns) > LARGEST or not data.has_rows:
        # Where the optimality conditions failed, the gap must be small beside the loss itself.
        size = np.where(solution.converged[rows], centred.yy[target], solution.loss[rows])
        solution.converged[rows] = solution.gap[rows] <= 1e-7 * size
    else:
        centres = centred.centre[columns], centred.y_centre
        R = data.total(Block.on_columns, columns, Block.triangle, *centres, problem.intercept).R
        R, weights = R[skip:, skip:] / np.sqrt(data.weight), problem.penalty(1, 1)
        sd, y = centred.sd[columns], R[:, len(columns) + target]
        noise = EPS * (64 * sd + np.abs(centred.centre[columns]))
        coef = np.clip(0.0, weights.low, weights.high)[columns]
        for row in rows:
            penalty = Penalty(l1[row], l2[row], *(values[columns] for values in weights[2:]))
            solution.converged[row] = _solve(R[:, : len(columns)], y, penalty, sd, noise, coef)
            solution.coef[row, columns] = coef
            _measure(problem, target, columns, l1[row], l2[row], row, solution)
    if not solution.converged[rows].all():
        solution.advice = _UNSURE


def _measure(
    problem: Problem,
    target: int,
    columns: Array,
    l1: float,
    l2: float,
    row: int,
    solution: Solution,
) -> None:
    """Set the row's intercept and loss from the data, and check the columns that were left out."""
    coef, centred = solution.coef[row], problem.centred()
    intercept = problem.intercepts(coef[None], target)[0]
    found = problem.data.evaluate_precisely(target, centred.centre, np.append(coef, intercept))
    shift = found[-2] * problem.intercept
    solution.intercept[row], solution.loss[row] = intercept + shift, max(found[-1] - shift**2, 0.0)
    solution.gap[row] = np.nan
    pulls = np.abs(kernels.pulls(problem.penalty(l1, l2), coef, found[:-2], centred.sd))
    pulls[columns] = 0.0
    level = kernels.rounding_of_correlations(coef, centred.sd, centred.yy[target] ** 0.5)
    solution.converged[row] &= np.all(pulls <= 8 * level * centred.sd)


def _solve(R: Array, y: Array, penalty: Penalty, sd: Array, noise: Array, coef: Array) -> bool:
    """Move `coef` to the optimum, a column at a time; return whether it got there."""
    size, thresholds = len(coef), penalty.l1 * penalty.l1_weights / 2
    # The ridge becomes rows of A. One of the size of rounding keeps each step defined.
    A = np.vstack([R, np.diag(np.sqrt(penalty.l2 * penalty.l2_weights + noise**2 / 1e4))])
    y, penalty, sign = np.append(y, np.zeros(size)), penalty._replace(l2=0.0), np.sign(coef)
    free = (coef != 0) & (penalty.low < coef) & (coef < penalty.high)
    for _ in range(20 * size + 20):
        Q, T = np.linalg.qr(A[:, free])
        rest = y - A[:, ~free] @ coef[~free]
        held = scipy.linalg.solve_triangular(T, (thresholds * sign)[free], trans="T")
        goal = coef.copy()
        goal[free] = scipy.linalg.solve_triangular(T, Q.T @ rest - held)
        low = np.where((thresholds > 0) & (sign > 0), np.maximum(penalty.low, 0), penalty.low)
        high = np.where((thresholds > 0) & (sign < 0), np.minimum(penalty.high, 0), penalty.high)
        limit = np.clip(goal, low, high)
        reach = np.where(free & (limit != goal), (limit - coef) / (goal - coef), np.inf)
        if reach.min() < np.inf:
            first = reach.argmin()
            coef += reach[first] * (goal - coef)
            coef[first], free[first] = limit[first], False
            continue
        coef[:] = goal
        # Projecting both sides keeps the digits that `A.T @ (y - A @ coef)` would cancel.
        inside, residual = Q.T @ A, rest - Q @ (Q.T @ rest)
        correlation = (A - Q @ inside).T @ residual + inside.T @ held
        doubt = noise + noise[free] @ np.abs(scipy.linalg.solve_triangular(T, inside))
        pulls = np.where(free, 0.0, kernels.pulls(penalty, coef, correlation, sd))
        excess = (
            np.abs(pulls) - doubt * (np.linalg.norm(y) + np.linalg.norm(held)) - 1e-9 * thresholds
        )
        if excess.max() <= 0:
            return True
        best = np.argmax(excess / np.where(sd > 0, sd, np.inf))
        free[best], sign[best] = True, np.sign(coef[best] or pulls[best])
    return False
