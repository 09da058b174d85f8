"""The rank test: whether columns are further from a dependent set than rounding could put them.

The functions take numbers within a kernel, and arrays with an item for each column from Python.
"""

import numpy as np

from fastreg._kernels.jit.compile import inline
from fastreg._planning.tolerances import EPS, ESTIMATE_MARGIN, INHERITED_ROUNDING, STORED_ROUNDINGS


@inline
def arithmetic_noise(sd: float, centre: float, p: int) -> float:
    """How far float64 arithmetic can move one of p columns. A shorter direction means nothing.

    That is one rounding of its values, and the error of a QR factorisation, which grows with p.
    """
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
