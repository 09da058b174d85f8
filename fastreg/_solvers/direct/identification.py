"""What a dependence among the columns means for a table of estimates."""

from dataclasses import replace

import numpy as np

from fastreg._planning.tolerances import QUICKLY_REFINABLE_ERROR
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.direct.qr import accurate_factor
from fastreg._solvers.direct.rank import Noise
from fastreg._solvers.problem import Problem
from fastreg._types import Array

CLEARLY = 100  # times its noise: a combination's constant term that is taken to be real


def identified_terms(problem: Problem, factor: Factor) -> Array:
    """For the intercept and each column: whether no dependence can change its coefficient.

    A constant column beside the intercept takes the blame alone, and leaves the intercept as it is.
    """
    centred = problem.centred
    identified = centred.sd > 0
    moves_intercept = False
    if factor.dependence:
        columns = factor.dependence.columns
        T = factor.dependence.combination
        identified[columns] = identified[factor.basic[T.any(axis=1)]] = False
        # A dependence among centred columns involves the intercept too, unless their means obey it.
        constant = centred.centre[columns] - centred.centre[factor.basic] @ T
        noise = Noise.of(problem, centred, problem.ridge(0), factor.largest).total
        is_real = np.abs(constant) > CLEARLY * (noise[columns] + noise[factor.basic] @ np.abs(T))
        moves_intercept = (is_real & T.any(axis=0)).any()
    return np.append(not moves_intercept, identified)


def spans_constant(problem: Problem, factor: Factor) -> bool:
    """For a problem with no intercept: whether centring its columns would lower their rank."""
    means = problem.statistics.mean[: problem.data.p]
    # What the columns leave of a column of ones. It is too coarse to prove that nothing is left.
    left = 1 - np.sum((factor.whitening(problem.data.p) @ means) ** 2)
    if left > max(QUICKLY_REFINABLE_ERROR, factor.error):
        return False
    return accurate_factor(replace(problem, intercept=True), 0.0)[0].rank < factor.rank
