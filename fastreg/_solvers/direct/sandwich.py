"""The covariance of least-squares estimates: classical, or by the sandwich formula.

Let z be a row of X, whitened so that the weighted sum of `outer(z, z)` is the identity, and E the
map from whitened coordinates to the estimates. With w each row's share of the weight, r its
residual and h = w * z @ z its leverage,

    classical:  loss / dof * E @ E.T
    sandwich:   E @ sum((w * r)**2 / (1 - h)**power * outer(z, z)) @ E.T
"""

from dataclasses import dataclass

import numpy as np

from fastreg._data.block import Block
from fastreg._data.convert import as_matrix
from fastreg._data.evaluation import Models
from fastreg._planning.costs import CACHED_VALUES, MULTIPLY
from fastreg._planning.tolerances import EPS, TEN_DIGITS, TWELVE_DIGITS
from fastreg._runtime import threads
from fastreg._runtime.thread_limits import serial
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array

LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


@dataclass(frozen=True)
class _Scores:
    """What a pass needs to turn rows into scores."""

    basis: Array  # the rows that whiten X, and then the coefficients
    effects: Array  # E
    centre: Array
    y_centre: float
    drift: Array  # the mean of each of those products, less y for the last: zero but for rounding
    intercept: bool
    weight: float  # of all rows
    power: int
    tolerance: float  # how near one a leverage must be to count as that


def covariance_of_estimates(
    problem: Problem, factor: Factor, fit: Solution, dof: int, robust: str | None
) -> Array:
    """Of the intercept and each coefficient. It is NaN for those that have no robust error."""
    data = problem.data
    centred = problem.centred
    whitening = factor.whitening(data.p)[factor.scale > 0]
    effects = np.zeros((data.p + 1, len(whitening) + 1))  # the last coordinate is the mean of y
    effects[0] = np.append(-whitening @ centred.centre, 1.0)
    effects[1:, :-1] = whitening.T
    if robust is None:
        return np.asarray(fit.loss[0] / dof * effects @ effects.T)
    scores = _Scores(
        np.vstack([whitening, fit.coef]),
        effects,
        centred.centre,
        centred.y_centre[0],
        _drift(problem, whitening, fit.coef),
        problem.intercept,
        data.weight,
        LEVERAGE_POWER[robust],
        tolerance=float(np.clip(10 * factor.error, TEN_DIGITS, 0.01)),
    )
    sums = data.total(_sums_of_scores, scores)
    scatter = sums[: len(scores.basis), : len(scores.basis)]
    unseen = sums[-1]
    covariance = (data.n / dof if robust == "HC1" else 1.0) * effects @ scatter @ effects.T
    # A row of leverage one has no residual, so it tells nothing of the variance that it causes.
    undefined = unseen > scores.tolerance * (effects**2).sum(axis=1)
    covariance[undefined] = covariance[:, undefined] = np.nan
    return np.asarray(covariance)


def _drift(problem: Problem, whitening: Array, coef: Array) -> Array:
    """The centre is a rounded mean. Far from zero that would show, so a pass measures it."""
    centred = problem.centred
    level = np.abs(np.append(centred.centre, centred.y_centre))
    spread = np.append(centred.sd, np.sqrt(centred.yy))
    if not np.any((spread > 0) & (EPS * level > TWELVE_DIGITS * spread)):
        return np.zeros(len(whitening) + 1)
    models = [Models(coef, centred.y_centre, centred.centre, np.zeros(1, int))]
    if len(whitening):
        models.insert(0, Models(whitening, np.zeros(len(whitening)), centred.centre, None))
    states = (problem.data.evaluate_many(some, correlate=False) for some in models)
    return -np.concatenate([state.mean_residual for state in states])


def _sums_of_scores(block: Block, scores: _Scores) -> Array:
    """The middle of the sandwich, in the leading block.

    The last row holds each estimate's variance from the rows of leverage one, for unit noise.
    """
    X = block.X.for_taking_rows()
    y = block.y(0)
    size = len(scores.basis)
    shares = block.row_weights() / scores.weight
    step = max(2 * CACHED_VALUES // X.p, 256)

    @serial()
    def part(start: int, stop: int) -> Array:
        sums = np.zeros((size + 1, X.p + 1))
        zero = np.zeros(size)
        for rows in threads.slices(start, stop, step):
            Z = X.take_rows(rows).matmul(scores.basis, scores.centre)
            if scores.drift.any():
                Z -= scores.drift[:, None]
            squares = (shares[rows] * (y[rows] - scores.y_centre - Z[-1])) ** 2
            Z[-1] = scores.intercept
            slack = 1 - shares[rows] * np.einsum("ki,ki->i", Z, Z)
            if (alone := slack <= scores.tolerance).any():
                sums[-1] += (scores.effects @ Z[:, alone]) ** 2 @ shares[rows][alone]
                squares[alone] = 0.0
                slack[alone] = 1.0
            squares /= slack**scores.power
            sums[:size, :size] += as_matrix(Z.T).rmatmul(Z * squares, zero)
        return sums

    seconds = 2 * MULTIPLY * X.n * X.p**2
    workspace = X.p * (2 * size + 3 * step)
    return threads.total(part, X.n, seconds, workspace=workspace)
