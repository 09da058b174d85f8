"""The rank test: whether columns are further from a dependent set than rounding could put them.

The noise functions take numbers within a kernel, and from Python an item for each column.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import inline, kernel
from fastreg._planning.tolerances import EPS, ESTIMATE_MARGIN, INHERITED_ROUNDING, STORED_ROUNDINGS
from fastreg._types import Array

CLEARLY = 100  # times its noise: a term of a null vector that is taken to be real


class Columns(NamedTuple):
    """What the noise in each column depends on."""

    sd: Array
    centre: Array
    precision: Array  # of the stored values; a single item stands for all columns
    ridge: Array  # a penalised column is taken to be stored exactly


@inline
def noise_of_spread(p: int) -> float:
    """The error of a QR factorisation of p columns, as a share of a column's spread."""
    return EPS * (32 + 4 * math.sqrt(p))


@inline
def arithmetic_noise(sd: float, centre: float, p: int) -> float:
    """How far float64 arithmetic can move one of p columns. A shorter direction means nothing.

    That is one rounding of its values, and the error of a factorisation.
    """
    return EPS * np.sqrt(sd * sd + centre * centre) + noise_of_spread(p) * sd


@inline
def stored_noise(sd: float, centre: float, precision: float, largest: float) -> float:
    """How far rounding may have moved a column before we saw it. A shorter direction is doubtful.

    `precision` is that of the stored values. `largest` is the top singular value of X, once it is
    centred and scaled.
    """
    size = np.sqrt(sd * sd + centre * centre)
    return STORED_ROUNDINGS * precision * size + INHERITED_ROUNDING * largest * sd


@inline
def total_noise(
    sd: float, centre: float, p: int, precision: float, largest: float, ridge: float
) -> float:
    """A ridge makes the answer unique, so its columns count as stored exactly."""
    stored = stored_noise(sd, centre, precision, largest)
    return arithmetic_noise(sd, centre, p) + stored * (ridge == 0)


@inline
def _total_noise_of(columns: Columns, j: int, largest: float) -> float:
    precision = columns.precision[j if len(columns.precision) > 1 else 0]
    p = len(columns.sd)
    return total_noise(columns.sd[j], columns.centre[j], p, precision, largest, columns.ridge[j])


@kernel
def fill_noises(columns: Columns, largest: float, arithmetic: Array, total: Array) -> None:
    for j in range(len(total)):
        arithmetic[j] = arithmetic_noise(columns.sd[j], columns.centre[j], len(total))
        total[j] = _total_noise_of(columns, j, largest)


@inline
def clears_noise(smallest: float, noise: float) -> bool:
    """Whether an estimate of the smallest singular value proves full rank, beside this noise."""
    return smallest > ESTIMATE_MARGIN * noise


@kernel
def clears_all_noise(
    columns: Columns, basic: Array, scale: Array, smallest: float, largest: float
) -> bool:
    """`clears_noise` for a factor of the `basic` columns, each multiplied by its `scale`."""
    for at, j in enumerate(basic):
        if not clears_noise(smallest, _total_noise_of(columns, j, largest) * scale[at]):
            return False
    return True
