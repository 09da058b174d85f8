"""The rank test: whether columns are further from a dependent set than rounding could put them.

The functions take numbers within a kernel, and arrays with an item for each column from Python.
"""

import numpy as np

from .compile import inline
from .penalty import EPS

# Rounding from before the caller centred or scaled a column, which its present size does not show.
# It is a share of the largest singular value of X. NIST's Filip stands at 3e-10, and is sound.
INHERITED_ROUNDING = 1e-11
# A stored value may be the result of a few operations in its own precision, each of them rounded.
STORED_ROUNDINGS = 2
# Estimates of the smallest singular value can be too high by about this factor.
ESTIMATE_MARGIN = 4


@inline
def arithmetic_noise(sd: float, centre: float, p: int) -> float:
    """How far float64 arithmetic can move one of p columns. A shorter direction means nothing."""
    return EPS * (np.sqrt(sd * sd + centre * centre) + (32 + 4 * np.sqrt(p)) * sd)


@inline
def stored_noise(sd: float, centre: float, precision: float, largest: float) -> float:
    """How far rounding may have moved a column before we saw it. A shorter direction is doubtful.

    `precision` is that of the stored values. `largest` is the top singular value of X, once it is
    centred and scaled.
    """
    size = np.sqrt(sd * sd + centre * centre)
    return STORED_ROUNDINGS * precision * size + INHERITED_ROUNDING * largest * sd


@inline
def clears_noise(smallest: float, noise: float) -> bool:
    """Whether an estimate of the smallest singular value proves full rank, beside this noise."""
    return smallest > ESTIMATE_MARGIN * noise
