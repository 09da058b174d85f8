"""The families of generalised linear models, each with its canonical link.

A family turns a row's linear predictor into its mean. Its loss is the *deviance*: twice the
log-likelihood by which that mean falls short of a perfect one. With a canonical link,

    half the slope of the deviance     = -(y - mean)        the residual, negated
    half the curvature of the deviance = the variance of y at that mean

So the correlations keep their meaning, and squared error is the case of a variance of one. To add a
family, give it a class with the range of y and its link, implement `respond`, and list it below.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import implements, inline
from fastreg._kernels.jit.elementary import exp, log_of_sum, x_log_x
from fastreg._kernels.jit.lanes import any_lane, magnitude, where
from fastreg._kernels.jit.simd import splat
from fastreg._types import Array


class Binomial(NamedTuple):
    """y is a share of successes, and `mean = 1 / (1 + exp(-linear))`."""

    low: float = 0.0
    high: float = 1.0

    def link(self, mean: Any) -> Array:
        return np.asarray(np.log(mean) - np.log1p(-mean))

    def mean(self, linear: Array) -> Array:
        return np.asarray(np.exp(-np.logaddexp(0.0, -linear)))

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)


class Poisson(NamedTuple):
    """y is a count or a rate, and `mean = exp(linear)`."""

    low: float = 0.0
    high: float = np.inf

    def link(self, mean: Any) -> Array:
        return np.asarray(np.log(mean))

    def mean(self, linear: Array) -> Array:
        return np.asarray(np.exp(linear))

    def variance(self, mean: Array) -> Array:
        return mean


Family = Binomial | Poisson
FAMILIES: dict[str, Family] = {"binomial": Binomial(), "poisson": Poisson()}


def respond(family: Family, y: Any, linear: Any) -> tuple[Any, Any, Any]:
    """The residual, the variance and half the deviance, in each lane."""
    raise NotImplementedError("only kernels can call this")


@implements(respond, Binomial)
def _binomial(family: Binomial, y: Any, linear: Any) -> tuple[Any, Any, Any]:
    """All from the odds of the less likely outcome, which cannot overflow."""
    one = splat(1.0)
    odds = exp(-magnitude(linear))
    likely = one / (one + odds)
    unlikely = odds * likely
    expects_success = splat(0.0) < linear
    surprises = where(expects_success, one - y, y)  # the share of the less likely outcome
    excess = surprises - unlikely
    deviance = log_of_sum(one, odds) + surprises * magnitude(linear)
    if any_lane(splat(0.0) < y * (one - y)):
        deviance = deviance + x_log_x(y) + x_log_x(one - y)
    return where(expects_success, -excess, excess), unlikely * likely, deviance


@implements(respond, Poisson)
def _poisson(family: Poisson, y: Any, linear: Any) -> tuple[Any, Any, Any]:
    mean = exp(linear)
    return y - mean, mean, (mean - y) - y * _log_ratio(mean, y, linear)


@inline
def _log_ratio(mean: Any, y: Any, linear: Any) -> Any:
    """`log(mean / y)`. Near one it comes from their difference, as huge counts need its digits."""
    y = where(splat(1e-300) < y, y, splat(1.0))
    excess = (mean - y) / y
    is_near = magnitude(excess) < splat(0.5)
    logarithm = log_of_sum(where(is_near, splat(1.0), splat(0.0)), where(is_near, excess, y))
    return where(is_near, logarithm, linear - logarithm)
