"""The figures of a regression table, from the estimates and their covariance."""

import numpy as np

from fastreg._kernels.jit.compile import kernel
from fastreg._types import Array

# The rows of the figures. `TAIL` is `-abs(t)`, and the last two are the ends of the interval.
FIGURES = 6
COEF, SE, T, TAIL, LOW, HIGH = range(FIGURES)


@kernel
def fill_table(
    intercept: float, coef: Array, identified: Array, covariance: Array, quantile: float, out: Array
) -> None:
    """A column for each row of `covariance`. With one more than `coef`, the intercept leads.

    What is not `identified` gets NaN, in `covariance` too.
    """
    leading = len(covariance) - len(coef)
    for at in range(len(covariance)):
        for other in range(0 if identified[at] else len(covariance)):
            covariance[at, other] = covariance[other, at] = np.nan
        estimate = coef[at - leading] if at >= leading else intercept
        se = np.sqrt(covariance[at, at])
        out[COEF, at] = estimate
        out[SE, at] = se
        out[T, at] = estimate / se
        out[TAIL, at] = -abs(estimate / se)
        out[LOW, at] = estimate - quantile * se
        out[HIGH, at] = estimate + quantile * se
