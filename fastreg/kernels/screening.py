"""Which columns outside a working set belong in it. Their coefficients are all zero."""

import numpy as np

from .._types import Array
from .compile import helper, inline, kernel
from .optimality import SLACK, is_inactive, violation
from .penalty import Penalty

NEAR = 0.9  # a column joins when its correlation is expected to reach this much of its threshold


@inline
def _excess(weights: Penalty, j: int, correlation: float, l1: float) -> float:
    """How far a correlation passes its threshold, if the bounds let the coefficient follow it."""
    excess = abs(correlation) - l1 / 2 * weights.l1_weights[j]
    if excess > 0 and (weights.high[j] <= 0 if correlation > 0 else weights.low[j] >= 0):
        return 0.0
    return excess


@helper
def _is_violated(
    weights: Penalty, l1: float, sd: Array, outside: Array, correlation: Array, level: float
) -> bool:
    """Whether any outside column fails the optimality test."""
    penalty = Penalty(l1, 0.0, weights.l1_weights, weights.l2_weights, weights.low, weights.high)
    suspects = 0
    for j in range(len(sd)):  # without branches, so that it vectorises
        suspects += outside[j] & (not is_inactive(penalty, j, 0.0, correlation[j]))
    for j in range(len(sd) if suspects else 0):
        if outside[j] & (violation(penalty, j, 0.0, correlation[j], level * sd[j], SLACK) > 0):
            return True
    return False


@kernel
def first_violated(
    weights: Penalty,
    sd: Array,
    outside: Array,
    correlations: Array,
    l1: Array,
    level: float,
    missed: Array,
) -> int:
    """The first row of `correlations` that an outside column violates, or the number of rows.

    `missed` gets each column's urgency: its largest excess in a violated row, in units of y.
    """
    first = len(l1)
    for j in range(len(sd)):
        missed[j] = 0.0
    for row in range(len(l1)):
        if not _is_violated(weights, l1[row], sd, outside, correlations[row], level):
            continue
        first = min(first, row)
        for j in range(len(sd)):
            excess = _excess(weights, j, correlations[row, j], NEAR * l1[row])
            if excess > 0 and outside[j]:
                violates = row == first and _excess(weights, j, correlations[row, j], l1[row]) > 0
                missed[j] = max(missed[j], excess / sd[j] * (1e6 if violates else 1.0))
    return first


@kernel
def candidates(
    weights: Penalty,
    sd: Array,
    outside: Array,
    older: Array,
    last: Array,
    stride: float,
    l1: float,
    missed: Array,
) -> tuple[Array, Array]:
    """The columns that were missed or look to enter by `l1`, and their urgencies.

    Correlations are piecewise linear in l1, so they are extrapolated by `stride` from the last two.
    """
    columns, urgencies, count = np.empty(len(sd), np.intp), np.empty(len(sd)), 0
    for j in range(len(sd)):
        excess = _excess(weights, j, last[j] + stride * (last[j] - older[j]), l1)
        if (excess > 0 or missed[j] > 0) and outside[j]:
            columns[count], urgencies[count] = j, max(excess / sd[j], missed[j])
            count += 1
    return columns[:count], urgencies[:count]
