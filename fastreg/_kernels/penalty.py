"""The penalties and bounds on one coefficient, and the soft-thresholding update that obeys them.

Throughout the kernels, a column's `correlation` is the mean of its product with the residual, which
is minus half the gradient of the loss.
"""

from typing import NamedTuple

from fastreg._kernels.jit.compile import inline, kernel
from fastreg._types import Array


class Penalty(NamedTuple):
    """`l1 * l1_weights @ abs(coef) + l2 * l2_weights @ coef**2`, with `low <= coef <= high`."""

    l1: float
    l2: float
    l1_weights: Array
    l2_weights: Array
    low: Array
    high: Array

    def on(self, columns: Array) -> "Penalty":
        """The same penalty on some of the columns. Only Python can call this."""
        weights = self.l1_weights[columns], self.l2_weights[columns]
        return Penalty(self.l1, self.l2, *weights, self.low[columns], self.high[columns])

    def at(self, l1: float, l2: float) -> "Penalty":
        """The same weights and bounds, at other penalties. Only Python can call this."""
        return Penalty(float(l1), float(l2), self.l1_weights, self.l2_weights, self.low, self.high)


@inline
def soft_threshold(value: float, threshold: float) -> float:
    """`sign(value) * max(abs(value) - threshold, 0)`"""
    if value > threshold:
        return value - threshold
    if value < -threshold:
        return value + threshold
    return 0.0


@inline
def clip(penalty: Penalty, j: int, value: float) -> float:
    low = penalty.low[j]
    high = penalty.high[j]
    if value < low:
        return low
    return high if value > high else value


@inline
def cost(penalty: Penalty, j: int, coef: float) -> float:
    """The penalty on one coefficient."""
    l1 = penalty.l1 * penalty.l1_weights[j]
    l2 = penalty.l2 * penalty.l2_weights[j]
    return l1 * abs(coef) + l2 * coef * coef


@inline
def coordinate_update(
    penalty: Penalty, j: int, coef: float, correlation: float, variance: float
) -> float:
    """The best value of one coefficient, the others being fixed. A constant column gets zero."""
    shrunk = soft_threshold(correlation + variance * coef, penalty.l1 * penalty.l1_weights[j] / 2)
    best = shrunk / (variance + penalty.l2 * penalty.l2_weights[j]) if variance else 0.0
    return clip(penalty, j, best)


@kernel
def penalty_value(penalty: Penalty, coef: Array) -> float:
    """The penalty on all the coefficients."""
    value = 0.0
    for j in range(len(penalty.low)):
        value += cost(penalty, j, coef[j])
    return value
