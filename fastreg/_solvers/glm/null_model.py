"""The fit of a family with no columns: an intercept, if there is one, and any offset."""

from typing import NamedTuple

import numpy as np

from fastreg._data.likelihood import Likelihood, to_residuals
from fastreg._kernels.response import Response
from fastreg._planning.tolerances import EPS, LARGEST_SQUARE
from fastreg._types import Array, frozen, weight_sum

MOST_STEPS = 200  # enough to halve any bracket down to rounding
NEAR_THE_END = 1e-10  # how near an end of its range the mean starts, if every y lies there


class NullFit(NamedTuple):
    level: float  # the intercept
    loss: float
    mean_variance: float  # a scale for tolerances, which an offset alone must not inflate
    exists: bool  # false if every y is at one end of its range, so that the intercept runs off


def require_no_overflow(loss: float) -> None:
    if loss > LARGEST_SQUARE**0.5:
        raise ValueError(
            "The mean overflows before any fitting. Give an offset on the scale of the linear "
            "predictor, such as np.log(exposure), and bounds that allow coefficients near zero."
        )


def null_fit(
    likelihood: Likelihood, y: Array, offset: Array, weights: Array, intercept: bool
) -> NullFit:
    """By Newton's method within a bracket, since the mean residual falls as the intercept rises."""
    family = likelihood.family
    y, offset, weights = map(frozen, (y, offset, weights))
    weight = weight_sum(weights, len(y))
    response = Response(family, y, offset, np.empty(len(y)), np.empty(0), 0.0)

    def at(level: float) -> tuple[float, float, float]:
        (residual,), (loss,) = to_residuals(
            response, weights, np.array([level]), np.zeros((1, len(y)))
        )
        return residual / weight, loss / weight, response.working_weights.sum() / weight

    counted = y[weights > 0] if len(weights) else y
    exists = not intercept or (counted.max() > family.low and counted.min() < family.high)
    mean = np.average(y, weights=weights if len(weights) else None)
    if not (exists and family.low < mean < family.high):
        mean = np.clip(mean, family.low + NEAR_THE_END, family.high - NEAR_THE_END)
    level = float(family.link(mean)) * intercept
    low, high = (
        (level - offset.max(), level - offset.min())
        if len(offset) and intercept
        else (level, level)
    )
    level = low
    for _ in range(MOST_STEPS):
        residual, loss, variance = at(level)
        low, high = (level, high) if residual > 0 else (low, level)
        step = residual / variance
        if not exists or min(abs(step), high - low) <= 64 * EPS * (1 + abs(level)):
            break
        is_modest = abs(step) < 0.5 and low < level + step < high
        level = level + step if is_modest else (low + high) / 2
    require_no_overflow(loss)
    variance = variance if intercept else min(variance, float(family.variance(mean)))
    return NullFit(float(level), max(float(loss), 0.0), float(variance), bool(exists))
