"""Iterative refinement: correct a solution by passes over the data, until it stops changing.

With M an approximation to the Gram matrix plus the ridge, and r the residual, one step is

    coef += M⁻¹ (Xᵀr - ridge * coef)

It leaves a share `error` of the error before it. The limit is set by the precision of Xᵀr, so on
ill-conditioned data that is computed in double-double arithmetic.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._types import Array
from ..data.block import Models
from ..kernels.penalty import EPS
from ..problem import Centred, Problem, Solution
from .factor import Factor

SMALL = 10_000  # values of X, up to which double-double refinement costs next to nothing
MOST_STEPS = 40


@dataclass(frozen=True)
class Inverse:
    """What refinement needs of a `Factor`, for methods that have none."""

    solve: Callable[[Array], Array]  # for a row of right-hand sides for each solution
    condition: float
    error: float


def _evaluations(
    problem: Problem, centred: Centred, solution: Solution, targets: Array, offset: Array | None
) -> Array:
    """Correlations, mean residual and loss of each solution; precise if there is no `offset`."""
    data, coef = problem.data, solution.coef
    if offset is None:
        points = zip(targets, np.column_stack([coef, solution.intercept]), strict=True)
        return np.array([data.evaluate_precisely(t, centred.centre, point) for t, point in points])
    if len(targets) == 1:
        return data.evaluate(targets[0], centred.centre, np.append(coef, offset))[None]
    return data.evaluate_many(Models(coef, offset, centred.centre, targets))


def refine(
    problem: Problem,
    centred: Centred,
    ridge: Array,
    inverse: Factor | Inverse,
    solution: Solution,
    targets: Array,
) -> bool:
    """Improve each row of `solution`, a fit of its item of `targets`. Say whether all settled."""
    data, coef, p = problem.data, solution.coef, problem.data.p
    # Double-double passes go one solution at a time, so several put up with less.
    plain_up_to = 50 if len(targets) == 1 else 1000
    precise = inverse.condition > plain_up_to or data.n * coef.size <= SMALL
    offset, previous, settled = centred.y_centre[targets], np.inf, False
    for _ in range(MOST_STEPS):
        found = _evaluations(problem, centred, solution, targets, None if precise else offset)
        step, shift = inverse.solve(found[:, :p] - ridge * coef), found[:, -2] * problem.intercept
        coef += step
        offset += shift
        solution.intercept += shift - (step * centred.centre).sum(axis=1)
        gain = shift**2 + (step * (found[:, :p] + ridge * coef)).sum(axis=1)
        solution.loss = np.maximum(found[:, -1] - gain, 0.0)
        size = relative_size(step * centred.sd, coef * centred.sd, centred.yy[targets])
        rate = max(inverse.error, size / previous)
        settled = size * min(rate, 1) < (1e-19 if precise else 1e-15) or size < 4 * EPS
        if settled:
            break
        if size > previous / 2:  # no further progress; accept what rounding `coef` alone causes
            settled = size < min(max(inverse.error**2, 1e-10), 1e-4)
            break
        previous = size
    if precise and _rounding_shows(centred, solution, targets):
        solution.loss = _evaluations(problem, centred, solution, targets, None)[:, -1]
    return settled


def _rounding_shows(centred: Centred, solution: Solution, targets: Array) -> bool:
    """Whether terms cancel so heavily that rounding them changes the tenth digit of a loss."""
    rounding = EPS * np.einsum(
        "mj,j->m", np.abs(solution.coef), centred.sd + np.abs(centred.centre)
    )
    return bool(np.any(rounding**2 > 1e-10 * solution.loss + 1e-26 * centred.yy[targets]))


def measure(problem: Problem, centred: Centred, solution: Solution, targets: Array) -> None:
    """Set the intercepts and losses of `solution` from the data, after a change of coefficients."""
    offset = None if _rounding_shows(centred, solution, targets) else centred.y_centre[targets]
    solution.intercept = problem.intercepts(solution.coef, targets, centred)
    solution.loss = _evaluations(problem, centred, solution, targets, offset)[:, -1]


def relative_size(step: Array, whole: Array, yy: Array) -> float:
    """The largest norm of a row of `step`, relative to its row of `whole` and to y."""
    squares = (step**2).sum(axis=1) / ((whole**2).sum(axis=1) + yy + 1e-300)
    return float(np.sqrt(squares.max())) if np.isfinite(squares).all() else np.inf
