"""Which columns outside a working set belong in it. Their coefficients are all zero.

A column's *urgency* is how far its correlation passes its L1 threshold, in units of y.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._kernels.optimality import is_inactive, violation
from fastreg._kernels.penalty import Penalty
from fastreg._planning.tolerances import EXACT_SLACK
from fastreg._types import Array

NEAR = 0.9  # a column joins when its correlation is expected to reach this much of its threshold
VIOLATOR_PRIORITY = 1e6  # a column that spoiled a solution goes before any that merely came near


class Outside(NamedTuple):
    """All the columns, and what is known of those outside the working set."""

    weights: Penalty  # at penalties of one
    sd: Array
    is_outside: Array
    missed: Array  # the urgency of each that the last check found violated or near it


@inline
def _excess(weights: Penalty, j: int, correlation: float, l1: float) -> float:
    """How far a correlation passes its threshold, if the bounds let the coefficient follow it."""
    excess = abs(correlation) - l1 / 2 * weights.l1_weights[j]
    if excess > 0 and (weights.high[j] <= 0 if correlation > 0 else weights.low[j] >= 0):
        return 0.0
    return excess


@helper
def _is_violated(columns: Outside, l1: float, correlation: Array, error: float) -> bool:
    """Whether any outside column fails the optimality test."""
    weights = columns.weights
    sd = columns.sd
    penalty = Penalty(l1, 0.0, weights.l1_weights, weights.l2_weights, weights.low, weights.high)
    suspects = 0
    for j in range(len(sd)):  # without branches, so that it vectorises
        suspects += columns.is_outside[j] & (not is_inactive(penalty, j, 0.0, correlation[j]))
    for j in range(len(sd) if suspects else 0):
        excess = violation(penalty, j, 0.0, correlation[j], error * sd[j], EXACT_SLACK)
        if columns.is_outside[j] & (excess > 0):
            return True
    return False


@kernel
def first_violated(columns: Outside, correlations: Array, l1: Array, error: float) -> int:
    """The first row of `correlations` that an outside column violates, or the number of rows.

    Each row belongs to the solution at its item of `l1`. This also fills `columns.missed`.
    """
    weights, sd, is_outside, missed = columns
    first = len(l1)
    for j in range(len(sd)):
        missed[j] = 0.0
    for row in range(len(l1)):
        if not _is_violated(columns, l1[row], correlations[row], error):
            continue
        first = min(first, row)
        for j in range(len(sd)):
            excess = _excess(weights, j, correlations[row, j], NEAR * l1[row])
            if excess > 0 and is_outside[j]:
                violates = row == first and _excess(weights, j, correlations[row, j], l1[row]) > 0
                missed[j] = max(
                    missed[j], excess / sd[j] * (VIOLATOR_PRIORITY if violates else 1.0)
                )
    return first


@kernel
def candidates(
    columns: Outside, older: Array, last: Array, stride: float, l1: float
) -> tuple[Array, Array]:
    """The columns that were missed or look to enter by `l1`, and their urgencies.

    Correlations are piecewise linear in l1, so they are extrapolated by `stride` from the last two.
    """
    weights, sd, is_outside, missed = columns
    chosen = np.empty(len(sd), np.intp)
    urgencies = np.empty(len(sd))
    count = 0
    for j in range(len(sd)):
        excess = _excess(weights, j, last[j] + stride * (last[j] - older[j]), l1)
        if (excess > 0 or missed[j] > 0) and is_outside[j]:
            chosen[count] = j
            urgencies[count] = max(excess / sd[j], missed[j])
            count += 1
    return chosen[:count], urgencies[:count]
