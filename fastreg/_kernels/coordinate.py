"""Cyclic coordinate descent with soft-thresholding, on any storage of the columns.

A sweep visits each column x in turn, and gives its coefficient b the best value with the others
fixed. With r the residual, and means taken over the rows,

    b ← clip(soft_threshold(mean(x * r) + mean(x**2) * b, l1 / 2) / (mean(x**2) + l2))
    r ← r - (the change in b) * x

It costs two reads of the columns whose coefficients change, and one of the others.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import allocating, as_helper, helper, kernel
from fastreg._kernels.linalg.cholesky import SPARE_ROWS, extend, solve
from fastreg._kernels.linalg.storage import Storage, add, dot, row_add, row_dot
from fastreg._kernels.penalty import Penalty, clip, coordinate_update, cost
from fastreg._types import Array

DEPTH = 5  # sweeps between extrapolations
ROUND_GAIN = 100  # sweeps over the support shrink the change by this much between full sweeps


class Columns(NamedTuple):
    """Columns that carry the root of the row weights, as does the residual that they act on."""

    X: Storage
    mean: Array  # what is left to subtract from each, since centring would fill a sparse column
    variance: Array
    share: float  # one over the total weight


class SweepState(NamedTuple):
    """What sweeps update in place."""

    coef: Array
    residual: Array  # of the columns as they are stored
    residual_mean: Array  # one item: what that leaves uncentred, which corrects each correlation


@kernel
def sweep(
    data: Columns, penalty: Penalty, order: Array, state: SweepState, change_weights: Array
) -> float:
    """Update each coefficient in `order`. Return the largest change, times its weight."""
    coef = state.coef
    mean = state.residual_mean[0]
    largest_change = 0.0
    for at, j in enumerate(order):
        coming = order[at + 1] if at + 1 < len(order) else -1
        correlation = data.share * dot(data.X, j, state.residual, coming) - data.mean[j] * mean
        new = coordinate_update(penalty, j, coef[j], correlation, data.variance[j])
        change = new - coef[j]
        coef[j] = new
        if change != 0:
            add(data.X, j, -change, state.residual)
            mean -= change * data.mean[j]
            largest_change = max(largest_change, abs(change) * change_weights[j])
    state.residual_mean[0] = mean
    return largest_change


_sweep = as_helper(sweep)


@helper
def solve_for_weights(L: Array, weights: Array) -> None:
    """The weights c, summing to one, that make `c @ steps` shortest: `(S Sᵀ)⁻¹ 1`, rescaled.

    L holds the lower triangle of `S Sᵀ`, the products of the steps.
    """
    for a in range(DEPTH):
        weights[a] = 1.0
    extend(L, 0, DEPTH)
    solve(L, DEPTH, weights)
    weight_sum = 0.0
    for a in range(DEPTH):
        weight_sum += weights[a]
    for a in range(DEPTH):
        weights[a] /= weight_sum


@allocating
def _anderson_weights(steps: Array) -> Array:
    L = np.zeros((DEPTH + SPARE_ROWS, DEPTH))
    weights = np.empty(DEPTH)
    for a in range(DEPTH):
        for b in range(a + 1):
            L[a, b] = row_dot(steps, b, steps.shape[1], steps[a])
    solve_for_weights(L, weights)
    return weights


@helper
def _move_if_better(
    data: Columns, penalty: Penalty, order: Array, trial: Array, state: SweepState, spare: Array
) -> None:
    """Give the coefficients in `order` their `trial` values, if that lowers the objective."""
    coef = state.coef
    residual = state.residual
    mean = new_mean = state.residual_mean[0]
    penalty_change = 0.0
    for i in range(len(residual)):
        spare[i] = residual[i]
    for a, j in enumerate(order):
        if trial[a] * coef[j] <= 0 and penalty.l1 * penalty.l1_weights[j] > 0:
            trial[a] = 0.0  # the extrapolation holds only up to the kink at zero
        trial[a] = clip(penalty, j, trial[a])
        if trial[a] != coef[j]:
            add(data.X, j, coef[j] - trial[a], spare)
            new_mean -= (trial[a] - coef[j]) * data.mean[j]
            penalty_change += cost(penalty, j, trial[a]) - cost(penalty, j, coef[j])
    squares = 0.0
    for i in range(len(residual)):  # as a difference, so that a tiny gain is not lost to rounding
        squares += (spare[i] - residual[i]) * (spare[i] + residual[i])
    loss_change = data.share * squares - (new_mean - mean) * (new_mean + mean)
    if penalty_change + loss_change < 0:
        for i in range(len(residual)):
            residual[i] = spare[i]
        for a, j in enumerate(order):
            coef[j] = trial[a]
        state.residual_mean[0] = new_mean


@kernel
def anderson_sweeps(
    data: Columns,
    penalty: Penalty,
    order: Array,
    state: SweepState,
    change_weights: Array,
    stop: tuple[float, int],
) -> int:
    """Sweeps with Anderson extrapolation. Return how many ran.

    After every `DEPTH` sweeps, the combination of their results whose steps cancel best is tried.
    `stop` holds the weighted change that is small enough, and the most sweeps.
    """
    small_enough, max_sweeps = stop
    coef = state.coef
    points = np.empty((DEPTH, len(order)))
    steps = np.empty((DEPTH, len(order)))
    spare = np.empty(len(state.residual))
    change = np.inf
    done = 0
    while done < max_sweeps and change > small_enough:
        slot = done % DEPTH
        for a, j in enumerate(order):
            steps[slot, a] = coef[j]
        change = _sweep(data, penalty, order, state, change_weights)
        for a, j in enumerate(order):
            points[slot, a] = coef[j]
            steps[slot, a] = (coef[j] - steps[slot, a]) * np.sqrt(data.variance[j])
        done += 1
        if slot == DEPTH - 1 and change > small_enough:
            weights = _anderson_weights(steps)
            trial = np.zeros(len(order))
            for a in range(DEPTH):
                row_add(points, a, len(order), weights[a], trial, a + 1)
            _move_if_better(data, penalty, order, trial, state, spare)
    return done
