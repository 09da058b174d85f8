"""Iterative refinement: correct a solution by passes over the data, until it stops changing.

With M an approximation to the Gram matrix plus the ridge, and r the residual, one step is

    coef += M⁻¹ (Xᵀr - ridge * coef)

It leaves a share `error` of the error before it. The limit is set by the precision of Xᵀr, so on
ill-conditioned data that is computed in double-double arithmetic.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg._data.evaluation import Evaluation, Models, Point
from fastreg._planning import tolerances
from fastreg._planning.costs import CHEAP_TO_REFINE
from fastreg._planning.tolerances import EPS, TEN_DIGITS, TINY
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.problem import Centred, Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, row_dots

ROUGH = 1e6  # times the error of an exact Gram matrix
MOST_STEPS = 40  # each must halve the error, so this is twelve digits at the least


@dataclass(frozen=True)
class Inverse:
    """What refinement needs of a `Factor`, for methods that have none."""

    solve: Callable[[Array], Array]  # for a row of right-hand sides for each solution
    condition: float
    error: float


def repeat_until_settled(
    step: Callable[[], float], error: float, goal: float, stall: float
) -> bool:
    """The loop of every refinement. `step` takes one, and returns its relative size.

    It succeeds once the next step is expected to be under `goal`. If steps stop shrinking, they
    have met the rounding of the solution itself, and it succeeds only if they are under `stall`.
    """
    previous = np.inf
    for _ in range(MOST_STEPS):
        size = step()
        rate = min(max(error, size / previous), 1)
        if size * rate < goal or size < 4 * EPS:
            return True
        if size > previous / 2:
            return size < stall
        previous = size
    return False


def relative_size(step: Array, coef: Array, centred: Centred, targets: Array) -> float:
    """The largest norm of a row of `step`, beside its row of `coef` and y, in scaled units."""
    whole = ((coef * centred.sd) ** 2).sum(axis=1) + centred.yy[targets] + TINY
    squares = ((step * centred.sd) ** 2).sum(axis=1) / whole
    return float(np.sqrt(squares.max())) if np.isfinite(squares).all() else np.inf


def refine(
    problem: Problem,
    centred: Centred,
    ridge: Array,
    inverse: Factor | Inverse,
    solution: Solution,
    targets: Array,
) -> bool:
    """Improve each row of `solution`, a fit of its item of `targets`. Say whether all settled."""
    coef = solution.coef
    offset = centred.y_centre[targets]
    # Double-double passes go one solution at a time, so several put up with less.
    limit = (
        tolerances.REFINE_FROM_CONDITION if len(targets) == 1 else tolerances.PRECISE_FROM_CONDITION
    )
    precise = inverse.condition > limit or problem.data.n * coef.size <= CHEAP_TO_REFINE
    # They centre their sums afterwards, which loses a column that varies only in very light rows.
    precise &= not np.count_nonzero((centred.sd > 0) & (centred.sd < EPS * np.abs(centred.centre)))

    def step(precise: bool) -> float:
        state = _evaluate(problem, centred, solution, targets, None if precise else offset)
        change = inverse.solve(state.correlation - ridge * coef)
        intercept_error = state.mean_residual * problem.intercept
        coef[:] += change
        offset[:] += intercept_error
        solution.intercept += intercept_error - row_dots(change, centred.centre)
        gain = intercept_error**2 + (change * (state.correlation + ridge * coef)).sum(axis=1)
        solution.loss = np.maximum(state.loss - gain, 0.0)
        return relative_size(change, coef, centred, targets)

    # Plain passes need only do as well as an exact Gram matrix would have, up to twelve digits.
    of_gram = max(tolerances.GRAM_ERROR * inverse.condition**2, tolerances.REFINED)
    goal = tolerances.PRECISELY_REFINED if precise else min(of_gram, tolerances.TWELVE_DIGITS)
    stall = min(max(inverse.error**2, TEN_DIGITS), tolerances.WORST_STALL)
    if precise and inverse.error > ROUGH * of_gram:  # plain passes go most of the way for less
        repeat_until_settled(partial(step, False), inverse.error, of_gram, stall)
    settled = repeat_until_settled(partial(step, precise), inverse.error, goal, stall)
    if precise and _rounding_shows(centred, solution, targets):
        solution.loss = _evaluate(problem, centred, solution, targets, None).loss
    return settled


def measure(problem: Problem, centred: Centred, solution: Solution, targets: Array) -> None:
    """Set the intercepts and losses of `solution` from the data, after a change of coefficients."""
    offset = None if _rounding_shows(centred, solution, targets) else centred.y_centre[targets]
    solution.intercept = problem.intercepts(solution.coef, targets, centred)
    solution.loss = _evaluate(problem, centred, solution, targets, offset).loss


def _evaluate(
    problem: Problem, centred: Centred, solution: Solution, targets: Array, offset: Array | None
) -> Evaluation:
    """Each solution at this offset, or with None precisely, at its own intercept."""
    data = problem.data
    coef = solution.coef
    centre = centred.centre
    if offset is not None and len(targets) > 1:
        return data.evaluate_many(Models(coef, offset, centre, targets))
    evaluate = data.evaluate_precisely if offset is None else data.evaluate
    points = map(Point.of, coef, solution.intercept if offset is None else offset)
    return Evaluation.joined(
        [evaluate(t, centre, point) for t, point in zip(targets, points, strict=True)]
    )


def _rounding_shows(centred: Centred, solution: Solution, targets: Array) -> bool:
    """Whether terms cancel so heavily that rounding them changes the tenth digit of a loss."""
    rounding = EPS * row_dots(np.abs(solution.coef), centred.sd + np.abs(centred.centre))
    visible = TEN_DIGITS * (solution.loss + tolerances.PERFECT_FIT * centred.yy[targets])
    return bool(np.count_nonzero(rounding**2 > visible))
