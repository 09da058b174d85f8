"""Cyclic coordinate descent with soft-thresholding, on any storage of the columns."""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .cholesky import SPARE_ROWS, extend, solve
from .compile import allocating, as_helper, helper, kernel
from .penalty import Penalty, cost, minimiser
from .storage import Storage, add, dot, row_add, row_dot

DEPTH = 5  # sweeps between extrapolations


class Columns(NamedTuple):
    """Columns that carry the root of the row weights, as does the residual they act on."""

    X: Storage
    mean: Array  # what is left to subtract from each; the residual's own mean then corrects for it
    spread: Array
    share: float  # one over the total weight


@kernel
def sweep(
    data: Columns,
    penalty: Penalty,
    order: Array,
    coef: Array,
    residual: Array,
    mean: float,
    strictness: Array,
) -> tuple[float, float]:
    """Update each coefficient in `order`. Return the residual's new mean, and the unrest.

    The unrest is the largest change, each times its item of `strictness`.
    """
    unrest = 0.0
    for at, j in enumerate(order):
        coming = order[at + 1] if at + 1 < len(order) else -1
        correlation = data.share * dot(data.X, j, residual, coming) - data.mean[j] * mean
        new = minimiser(penalty, j, coef[j], correlation, data.spread[j])
        change, coef[j] = new - coef[j], new
        if change != 0:
            add(data.X, j, -change, residual)
            mean -= change * data.mean[j]
            unrest = max(unrest, abs(change) * strictness[j])
    return mean, unrest


_sweep = as_helper(sweep)


@allocating
def _anderson_weights(steps: Array, count: int) -> Array:
    """The combination of recent sweeps, summing to one, whose step is shortest."""
    L, weights = np.zeros((DEPTH + SPARE_ROWS, DEPTH)), np.empty(DEPTH)
    for a in range(DEPTH):
        for b in range(a + 1):
            L[a, b] = row_dot(steps, b, count, steps[a])
        weights[a] = 1.0
    extend(L, 0, DEPTH)
    solve(L, DEPTH, weights)
    weight_sum = 0.0
    for a in range(DEPTH):
        weight_sum += weights[a]
    for a in range(DEPTH):
        weights[a] /= weight_sum
    return weights


@helper
def _try_point(
    data: Columns,
    penalty: Penalty,
    order: Array,
    trial: Array,
    coef: Array,
    pair: Array,
    mean: float,
) -> float:
    """Move to `trial` if that lowers the objective. `pair[0]` is the residual; returns its mean."""
    n, new_mean, change = pair.shape[1], mean, 0.0
    for i in range(n):
        pair[1, i] = pair[0, i]
    for a, j in enumerate(order):
        if trial[a] * coef[j] <= 0 and penalty.l1 * penalty.l1_weights[j] > 0:
            trial[a] = 0.0
        trial[a] = min(max(trial[a], penalty.low[j]), penalty.high[j])
        if trial[a] != coef[j]:
            add(data.X, j, coef[j] - trial[a], pair[1])
            new_mean -= (trial[a] - coef[j]) * data.mean[j]
            change += cost(penalty, j, trial[a]) - cost(penalty, j, coef[j])
    squares = 0.0
    for i in range(n):  # as a difference, so that a tiny gain is not lost to rounding
        squares += (pair[1, i] - pair[0, i]) * (pair[1, i] + pair[0, i])
    if not change + data.share * squares - (new_mean - mean) * (new_mean + mean) < 0:
        return mean
    for i in range(n):
        pair[0, i] = pair[1, i]
    for a, j in enumerate(order):
        coef[j] = trial[a]
    return new_mean


@kernel
def accelerated_sweeps(
    data: Columns,
    penalty: Penalty,
    order: Array,
    coef: Array,
    pair: Array,
    mean: float,
    strictness: Array,
    enough: float,
    max_sweeps: int,
) -> tuple[float, float, int]:
    """Sweeps with guarded Anderson extrapolation, until one's unrest is down to `enough`.

    `pair` holds the residual and a spare row. Returns its mean, the last unrest and the count.
    """
    count, unrest, done = len(order), np.inf, 0
    points, steps = np.empty((DEPTH, count)), np.empty((DEPTH, count))
    while done < max_sweeps and unrest > enough:
        slot = done % DEPTH
        for a, j in enumerate(order):
            steps[slot, a] = coef[j]
        mean, unrest = _sweep(data, penalty, order, coef, pair[0], mean, strictness)
        for a, j in enumerate(order):
            points[slot, a] = coef[j]
            steps[slot, a] = (coef[j] - steps[slot, a]) * np.sqrt(data.spread[j])
        done += 1
        if slot == DEPTH - 1 and unrest > enough:
            weights, trial = _anderson_weights(steps, count), np.zeros(count)
            for a in range(DEPTH):
                row_add(points, a, count, weights[a], trial, a + 1)
            mean = _try_point(data, penalty, order, trial, coef, pair, mean)
    return mean, unrest, done
