"""Whether a doubtful direction, which may be mere rounding, explains y well enough to be kept.

This is forward selection with an F test. Adding m columns lowers the residual sum of squares by
`gain`, and leaves `rest` on `dof` degrees of freedom. If they are only rounding, then

    (gain / m) / (rest / dof)

has the F(m, dof) distribution. The columns are kept if so large a value is very unlikely.
"""

import numpy as np
import scipy.linalg

from .._types import Array
from ..data.block import Block, Models
from ..kernels.rank import INHERITED_ROUNDING
from ..problem import Problem

FALSE_ALARM = 1e-6  # the chance of keeping any direction that is only rounding
CHANCE_GAIN = 24  # the F statistic of one column at that chance, with many rows
FEWEST_DOF = 3  # with fewer left over, the size of the noise cannot be judged


def residual_dof(problem: Problem, ridge: Array, basic: Array) -> int:
    """The degrees of freedom left by the intercept and the unpenalised ones of these columns."""
    return problem.data.n - problem.intercept - int(np.count_nonzero(ridge[basic] == 0))


def is_telling(gain: Array, rest: Array, count: Array | int, dof: int, tries: int) -> Array:
    """The F test of groups of `count` columns, when the best of `tries` groups is picked."""
    from scipy.special import fdtrc

    left = dof - count
    chance = fdtrc(count, left, (gain / count) / (np.maximum(rest, 1e-300) / left))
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
    tries, total = 2 * E.shape[1], y @ y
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
    first, last = len(clear), len(clear) + len(doubtful)
    y, yy = R[:, last + target], problem.centred().yy[target]
    kept = telling_columns(R[first:, first:last], y[first:], dof, yy)
    if len(kept):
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
    centred, targets = problem.centred(), np.full(2, target)
    models = Models(coef, centred.y_centre[targets], centred.centre, targets)
    gain, rest, _ = problem.data.total(_change_and_residual, models, np.inf)
    together = problem.data.total(_change_and_residual, models, gain)[2]
    return float(np.fmax(problem.data.n * together / (gain * rest), 1.0))


def _change_and_residual(block: Block, models: Models, gain: float) -> Array:
    """The sums of the squared change of fit, of the squared residual, and of their product."""
    before, after = block.residuals(models)
    weights = block.weights if len(block.weights) else 1.0
    change, residual = weights * (before - after) ** 2, weights * after**2
    left_out = residual / np.maximum(1 - change / gain, 1e-3) ** 2  # by the row's leverage
    return np.array([change.sum(), residual.sum(), (change * left_out).sum()])
