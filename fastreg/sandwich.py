"""The covariance of least-squares estimates: classical, or by the sandwich formula.

Let z be a row of X, whitened so that the weighted sum of `outer(z, z)` is the identity, and E the
map from whitened coordinates to the estimates. With w each row's share of the weight, r its
residual and h = w * z @ z its leverage,

    classical:  loss / dof * E @ E.T
    sandwich:   E @ sum((w * r)**2 / (1 - h)**power * outer(z, z)) @ E.T
"""

from dataclasses import dataclass

import numpy as np

from ._types import Array, frozen
from .data import threads
from .data.block import CACHED_VALUES, Block
from .data.dense import MULTIPLY, Dense
from .data.thread_limits import serial
from .problem import Problem
from .results import Fit
from .solvers.factor import Factor

LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


@dataclass(frozen=True)
class _Scores:
    """What a pass needs to turn rows into scores."""

    basis: Array  # the rows that whiten X, and then the coefficients
    effects: Array  # E
    centre: Array
    y_centre: float
    intercept: bool
    weight: float  # of all rows
    power: int
    tolerance: float  # how near one a leverage must be to count as that


def covariance_of_estimates(
    problem: Problem, factor: Factor, fit: Fit, dof: int, robust: str | None
) -> Array:
    """Of the intercept and each coefficient. It is NaN for those that have no robust error."""
    data, centred = problem.data, problem.centred()
    whitening = factor.whitening(data.p)[factor.scale > 0]
    effects = np.zeros((data.p + 1, len(whitening) + 1))  # the last coordinate is the mean of y
    effects[0] = np.append(-whitening @ centred.centre, 1.0)
    effects[1:, :-1] = whitening.T
    if robust is None:
        return np.asarray(fit.loss / dof * effects @ effects.T)
    coef = np.zeros(data.p)
    coef[: len(fit.coef)] = fit.coef
    scores = _Scores(
        np.vstack([whitening, coef]),
        effects,
        centred.centre,
        centred.y_centre[0],
        problem.intercept,
        data.weight,
        LEVERAGE_POWER[robust],
        tolerance=float(np.clip(10 * factor.error, 1e-10, 1e-2)),
    )
    sums = data.total(_sums_of_scores, scores)
    scatter, unseen = sums[: len(scores.basis), : len(scores.basis)], sums[-1]
    covariance = (data.n / dof if robust == "HC1" else 1.0) * effects @ scatter @ effects.T
    # A row of leverage one has no residual, so it tells nothing of the variance that it causes.
    undefined = unseen > scores.tolerance * (effects**2).sum(axis=1)
    covariance[undefined] = covariance[:, undefined] = np.nan
    return np.asarray(covariance)


def _sums_of_scores(block: Block, scores: _Scores) -> Array:
    """The middle of the sandwich, in the leading block.

    The last row holds each estimate's variance from the rows of leverage one, for unit noise.
    """
    X = block.X if isinstance(block.X, Dense) else block.X.row_major
    y, size = block.y(0), len(scores.basis)
    shares = (block.weights if len(block.weights) else np.ones(X.n)) / scores.weight
    step = max(2 * CACHED_VALUES // X.p, 256)

    @serial()
    def part(start: int, stop: int) -> Array:
        sums, zero = np.zeros((size + 1, X.p + 1)), np.zeros(size)
        for rows in threads.slices(start, stop, step):
            Z = X.rows(rows).times(scores.basis, scores.centre)
            squares = (shares[rows] * (y[rows] - scores.y_centre - Z[-1])) ** 2
            Z[-1] = scores.intercept
            slack = 1 - shares[rows] * np.einsum("ki,ki->i", Z, Z)
            if (alone := slack <= scores.tolerance).any():
                sums[-1] += (scores.effects @ Z[:, alone]) ** 2 @ shares[rows][alone]
                squares[alone], slack[alone] = 0.0, 1.0
            squares /= slack**scores.power
            sums[:size, :size] += Dense(Z.T).cross(zero, Dense(Z.T), zero, frozen(squares))[0]
        return sums

    seconds, workspace = 2 * MULTIPLY * X.n * X.p**2, X.p * (2 * size + 3 * step)
    return threads.total(part, X.n, seconds, workspace=workspace)
