"""The penalties and bounds on one coefficient.

Throughout, `correlation` is minus half the gradient of the loss, and `spread` is the mean square
of a centred column. A column with no spread cannot affect the fit.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .compile import inline, kernel

EPS = float(np.finfo(np.float64).eps)


class Penalty(NamedTuple):
    l1: float
    l2: float
    l1_weights: Array
    l2_weights: Array
    low: Array
    high: Array

    def on(self, columns: Array) -> "Penalty":
        """The same penalty on some of the columns. Only Python can call this."""
        return Penalty(self.l1, self.l2, *(values[columns] for values in self[2:]))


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


@kernel
def penalty_value(penalty: Penalty, coef: Array) -> float:
    value = 0.0
    for j in range(len(penalty.low)):
        value += cost(penalty, j, coef[j])
    return value
