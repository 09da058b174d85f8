"""What a dependence among the columns means for a table of estimates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg._kernels.rank import CLEARLY
from fastreg._planning.tolerances import QUICKLY_REFINABLE_ERROR
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.direct.qr import accurate_factor
from fastreg._solvers.direct.rank import Noise
from fastreg._solvers.problem import Problem
from fastreg._types import Array


class Identification(NamedTuple):
    identified: Array  # for the intercept and each column: whether the data determine it
    null: Array | None = None  # as in `Sampling`
    null_noise: Array | None = None


def identification(null: Array, sd: Array, centre: Array, noise: Array) -> Identification:
    """The rows of `null` span the dependences among the columns that are not constant.

    A constant column beside the intercept takes the blame alone, and leaves the intercept as it is.
    """
    sizes = np.abs(null)
    identified = np.empty(len(sd) + 1, bool)
    identified[1:] = (sd > 0) & (sizes.sum(axis=0) == 0)
    # A dependence among centred columns involves the intercept too, unless their means obey it.
    identified[0] = not np.count_nonzero(np.abs(null @ centre) > CLEARLY * (sizes @ noise))
    if identified.all():
        return Identification(identified)
    constant = np.flatnonzero(sd == 0)
    null = np.vstack([null, constant[:, None] == np.arange(len(sd))])
    return Identification(identified, null, CLEARLY**2 * (np.abs(null) @ noise))


def identified_by(problem: Problem, factor: Factor) -> Identification:
    """The same, for the dependence that a factor has found."""
    centred = problem.centred
    sd = centred.sd.copy()
    null = np.empty((0, problem.data.p))
    if dependence := factor.dependence:
        null = np.zeros((len(dependence.columns), problem.data.p))
        null[:, factor.basic] = -dependence.combination.T
        has_others = dependence.combination.any(axis=0)
        null[np.arange(len(null)), dependence.columns] = has_others
        sd[dependence.columns[~has_others]] = 0.0  # one that depends on no others is constant
    noise = Noise.of(problem, centred, problem.ridge(0), factor.largest).total
    return identification(null, sd, centred.centre, noise)


def spans_constant(problem: Problem, factor: Factor) -> bool:
    """For a problem with no intercept: whether centring its columns would lower their rank."""
    means = problem.statistics.mean[: problem.data.p]
    # What the columns leave of a column of ones. It is too coarse to prove that nothing is left.
    left = 1 - np.sum((factor.whitening(problem.data.p) @ means) ** 2)
    if left > max(QUICKLY_REFINABLE_ERROR, factor.error):
        return False
    return accurate_factor(replace(problem, intercept=True), 0.0)[0].rank < factor.rank
