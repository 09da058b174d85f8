"""Whether a doubtful direction, which may be mere rounding, explains y well enough to be kept.

This is forward selection with an F test. Adding m columns lowers the residual sum of squares by
`gain`, and leaves `rest` on `dof` degrees of freedom. If they are only rounding, then

    (gain / m) / (rest / dof)

has the F(m, dof) distribution. The columns are kept if so large a value is very unlikely.
"""

import numpy as np
import scipy.linalg

from fastreg._data.block import Block
from fastreg._data.evaluation import Models
from fastreg._planning.tolerances import FALSE_ALARM, FEWEST_DOF, INHERITED_ROUNDING, TINY
from fastreg._solvers.problem import Problem
from fastreg._types import Array

LEAST_SLACK = 1e-3  # one less a leverage; the floor serves a direction that lies in a single row


def residual_dof(problem: Problem, ridge: Array, basic: Array) -> int:
    """The degrees of freedom left by the intercept and the unpenalised ones of these columns."""
    return problem.data.n - problem.intercept - int(np.count_nonzero(ridge[basic] == 0))


def is_telling(gain: Array, rest: Array, count: Array | int, dof: int, tries: int) -> Array:
    """The F test of groups of `count` columns, when the best of `tries` groups is picked."""
    from scipy.special import fdtrc

    left = dof - count
    chance = fdtrc(count, left, (gain / count) / (np.maximum(rest, TINY) / left))
    return np.asarray((left >= FEWEST_DOF) & (chance * tries < FALSE_ALARM))


def telling_columns(E: Array, y: Array, dof: int, yy: float, inflation: float = 1.0) -> Array:
    """The columns of E that explain y, in order. The clear columns are projected out of both.

    A residual as small as the rounding of y, whose mean square is `yy`, needs no explaining.
    `inflation` multiplies the variance of the noise.
    """
    kept = np.zeros(E.shape[1], bool)
    while not kept.all() and y @ y > INHERITED_ROUNDING**2 * yy:
        candidates = np.flatnonzero(~kept)
        group = candidates[_next_group(E[:, candidates], y, dof - int(kept.sum()), inflation)]
        if len(group) == 0:
            break
        kept[group] = True
        Q = np.linalg.qr(E[:, group])[0]
        E = E - Q @ (Q.T @ E)
        y = y - Q @ (Q.T @ y)
    return np.flatnonzero(kept)


def _next_group(E: Array, y: Array, dof: int, inflation: float) -> Array:
    """The best single column if it is telling; else the fewest leading ones that are together."""
    tries = 2 * E.shape[1]
    total = y @ y
    gains = (y @ E) ** 2 / (E**2).sum(axis=0)
    if is_telling(gains.max(), inflation * (total - gains.max()), 1, dof, tries):
        return np.array([gains.argmax()])
    gains = np.cumsum((y @ np.linalg.qr(E)[0]) ** 2)
    counts = np.arange(1, len(gains) + 1)
    telling = is_telling(gains, inflation * (total - gains), counts, dof, tries)
    return np.arange(telling.argmax() + 1 if telling.any() else 0)


def kept_columns(
    problem: Problem, R: Array, clear: Array, doubtful: Array, target: int, dof: int
) -> Array:
    """The doubtful columns that a target keeps. R is the triangle of `[clear, doubtful, Y]`."""
    first = len(clear)
    last = len(clear) + len(doubtful)
    y = R[:, last + target]
    yy = problem.centred.yy[target]
    kept = telling_columns(R[first:, first:last], y[first:], dof, yy)
    if len(kept):  # the plain test was passed, so make the robust one
        coef = np.zeros((2, problem.data.p))
        coef[0, clear] = _least_squares(R[:, :first], y)
        with_kept = np.r_[:first, first + kept]
        coef[1, np.r_[clear, doubtful[kept]]] = _least_squares(R[:, with_kept], y)
        inflation = _inflation(problem, coef, target)
        kept = telling_columns(R[first:, first:last], y[first:], dof, yy, inflation)
    return np.asarray(doubtful[kept])


def _least_squares(A: Array, y: Array) -> Array:
    Q, T = np.linalg.qr(A)
    return np.asarray(scipy.linalg.solve_triangular(T, Q.T @ y))


def _inflation(problem: Problem, coef: Array, target: int) -> float:
    """The robust (HC3) variance of the change between two fits, over the classical one.

    Rounding is largest in the rows with the largest values or weights, and so, often, is the noise
    in y. A few such rows would fool the plain F test.
    """
    centred = problem.centred
    targets = np.full(2, target)
    models = Models(coef, centred.y_centre[targets], centred.centre, targets)
    gain, rest, _ = problem.data.total(_change_and_residual, models, np.inf)
    together = problem.data.total(_change_and_residual, models, gain)[2]
    return float(np.fmax(problem.data.n * together / (gain * rest), 1.0))


def _change_and_residual(block: Block, models: Models, gain: float) -> Array:
    """The sums of the squared change of fit, of the squared residual, and of their product."""
    before, after = block.residuals(models)
    weights = block.row_weights()
    change = weights * (before - after) ** 2
    residual = weights * after**2
    left_out = (
        residual / np.maximum(1 - change / gain, LEAST_SLACK) ** 2
    )  # `change / gain` is the leverage
    return np.array([change.sum(), residual.sum(), (change * left_out).sum()])
