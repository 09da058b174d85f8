"""The penalties and bounds on one coefficient, and what they imply for optimality.

Throughout, `correlation` is minus half the gradient of the loss, and `spread` is the mean square
of a centred column. A column with no spread cannot affect the fit.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .compile import inline, kernel
from .simd import LANES, clamp, load, splat, total

EPS = float(np.finfo(np.float64).eps)


class Penalty(NamedTuple):
    l1: float
    l2: float
    l1_weights: Array
    l2_weights: Array
    low: Array
    high: Array


@inline
def soft_threshold(value: float, threshold: float) -> float:
    return (
        value - threshold if value > threshold else value + threshold if value < -threshold else 0.0
    )


@inline
def clip(penalty: Penalty, j: int, value: float) -> float:
    low, high = penalty.low[j], penalty.high[j]
    return low if value < low else high if value > high else value


@inline
def cost(penalty: Penalty, j: int, coef: float) -> float:
    l1, l2 = penalty.l1 * penalty.l1_weights[j], penalty.l2 * penalty.l2_weights[j]
    return l1 * abs(coef) + l2 * coef * coef


@inline
def minimiser(penalty: Penalty, j: int, coef: float, correlation: float, spread: float) -> float:
    """The best value of one coefficient, the others being fixed."""
    shrunk = soft_threshold(correlation + spread * coef, penalty.l1 * penalty.l1_weights[j] / 2)
    return clip(
        penalty, j, shrunk / (spread + penalty.l2 * penalty.l2_weights[j]) if spread else 0.0
    )


@inline
def pull(penalty: Penalty, j: int, coef: float, correlation: float) -> float:
    """Minus half the smallest subgradient of the objective: zero exactly at the optimum."""
    smooth = correlation - penalty.l2 * penalty.l2_weights[j] * coef
    threshold = penalty.l1 * penalty.l1_weights[j] / 2
    net = smooth - threshold if coef > 0 else smooth + threshold
    net = soft_threshold(smooth, threshold) if coef == 0 else net
    blocked = coef >= penalty.high[j] if net > 0 else coef <= penalty.low[j]
    return 0.0 if blocked else net


@inline
def rests(penalty: Penalty, j: int, coef: float, correlation: float) -> bool:
    """Whether a coefficient is zero and held there by its threshold: the usual, quick case."""
    return (coef == 0) & (2 * abs(correlation) <= penalty.l1 * penalty.l1_weights[j])


@inline
def rounding_level(coef: Array, sd: Array, y_sd: float) -> float:
    """Times a column's standard deviation, the rounding error of its correlation."""
    sizes = splat(0.0)
    for j in range(0, len(coef), LANES):
        size = load(coef, j, len(coef) - j) * load(sd, j, len(coef) - j)
        sizes = sizes + clamp(size, -size, splat(np.inf))
    return 8 * EPS * (y_sd + total(sizes))


@kernel
def pulls(penalty: Penalty, coef: Array, correlation: Array, sd: Array) -> Array:
    out = np.empty(len(coef))
    for j in range(len(coef)):
        out[j] = pull(penalty, j, coef[j], correlation[j]) if sd[j] else 0.0
    return out


@kernel
def rounding_of_correlations(coef: Array, sd: Array, y_sd: float) -> float:
    return rounding_level(coef, sd, y_sd)


@kernel
def penalty_value(penalty: Penalty, coef: Array) -> float:
    value = 0.0
    for j in range(len(penalty.low)):
        value += cost(penalty, j, coef[j])
    return value


@inline
def _conjugate_gap(penalty: Penalty, j: int, coef: float, slope: float) -> float:
    """How far `slope * b - cost(b)` can rise above its value at `coef`."""
    excess = soft_threshold(slope, penalty.l1 * penalty.l1_weights[j])
    best = clip(penalty, j, excess / (2 * penalty.l2 * penalty.l2_weights[j]) if excess else 0.0)
    if abs(best) == np.inf:
        return np.inf
    return slope * (best - coef) - cost(penalty, j, best) + cost(penalty, j, coef)


@kernel
def duality_gap(
    penalty: Penalty, coef: Array, correlation: Array, loss: float, sd: Array, level: float
) -> float:
    """A bound on the objective minus its optimum, from the residual as a dual point.

    The residual is tried as it is, and shrunk until no correlation exceeds its L1 threshold.
    An unpenalised column counts as settled once its correlation is within `level * sd`.
    """
    shrink = 1.0
    for j in range(len(coef)):
        threshold, size = penalty.l1 * penalty.l1_weights[j] / 2, abs(correlation[j])
        stop = penalty.high[j] if correlation[j] > 0 else penalty.low[j]
        if shrink * size > threshold > 0 and sd[j] and coef[j] != stop:
            shrink = threshold / size * (1 - 4 * EPS)
    plain, shrunk = 0.0, (1 - shrink) ** 2 * loss
    for j in range(len(coef)):
        if rests(penalty, j, coef[j], correlation[j]):
            continue
        free = penalty.l1 * penalty.l1_weights[j] + penalty.l2 * penalty.l2_weights[j] == 0
        settled = not sd[j] or (free and abs(correlation[j]) <= level * sd[j])
        slope = 0.0 if settled else 2 * correlation[j]
        plain += _conjugate_gap(penalty, j, coef[j], slope)
        shrunk += _conjugate_gap(penalty, j, coef[j], shrink * slope)
    gap = shrunk if shrunk < plain else plain
    return gap if gap > 0 else 0.0
