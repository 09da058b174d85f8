"""Columns that are exactly dependent, such as a repeated one or a dummy for every level.

A column with a tiny pivot is set aside, as a constant one is. It gives a *null vector* v, for which
`X @ v` must vanish in every row, up to the rounding of float64. The fit of the other columns then
becomes the one of minimum norm, by losing its part along the null vectors. Anything less plain,
such as a dependence that is only near, is left to the general route.
"""

import numpy as np

from fastreg._kernels.jit.compile import helper, kernel
from fastreg._kernels.linalg.storage import row_add, row_dot
from fastreg._kernels.rank import arithmetic_noise
from fastreg._kernels.small.least_squares import least_pivot, solve_factored
from fastreg._kernels.small.workspace import CENTRE, COEF, Workspace, parts
from fastreg._planning.tolerances import ROUNDING_OF_NULL, SUSPECT_PIVOT
from fastreg._types import Array

MOST_UNITS = 1e3  # between the columns of one dependence; more would cost the projection digits


@kernel
def set_aside(values: Array, by_rows: bool, weights: Array, work: Array, null: Array) -> int:
    """Give each dependent column a spread of zero and a row of `null`. Count them, or fail at 0."""
    p = len(null)
    w = parts(work, p)
    count = 0
    while not least_pivot(w, 0.0) > SUSPECT_PIVOT:
        j = 0
        while j < p - 1 and w.L[j, j] ** 2 > SUSPECT_PIVOT:
            j += 1
        if w.sd[j] == 0:
            return 0
        w.sd[j] = 0.0
        null[count, 0] = j  # until the factor is complete
        count += 1

    for at in range(count):
        v = null[at]
        j = int(v[0])
        for i in range(p):
            v[i] = -work[j, i]
        solve_factored(w, v)
        v[j] = 1.0
        if not (_drop_rounding(w, v, j) and _vanishes(values, by_rows, weights, w, v)):
            return 0
    return count


@helper
def _noise(w: Workspace, v: Array) -> float:
    """The mean square by which arithmetic can move `X @ v`."""
    noise = 0.0
    for j in range(len(v)):
        noise += (v[j] * arithmetic_noise(np.sqrt(w.gram[j, j]), w.gram[CENTRE, j], len(v))) ** 2
    return noise


@helper
def _drop_rounding(w: Workspace, v: Array, j: int) -> bool:
    """Zero the terms that are only rounding. Say whether the rest are in units like column j's."""
    own = np.sqrt(w.gram[j, j])
    rounding = max(ROUNDING_OF_NULL * own, np.sqrt(_noise(w, v)))
    are_alike = True
    for i in range(len(v)):
        if i != j and abs(v[i]) * w.sd[i] < rounding:
            v[i] = 0.0
        elif i != j:
            are_alike &= own / MOST_UNITS < w.sd[i] < own * MOST_UNITS
    return are_alike


@helper
def _vanishes(values: Array, by_rows: bool, weights: Array, w: Workspace, v: Array) -> bool:
    """Whether the centred `X @ v` is within the arithmetic's noise, over all rows that count."""
    p = len(v)
    n = values.size // p
    involved = w.scratch[0]
    count = 0
    for j in range(p):
        if v[j]:
            involved[count] = j
            count += 1
    squares = 0.0
    rows = 0
    for i in range(n):
        if len(weights) == 0 or weights[i] > 0:
            left = 0.0
            for at in range(count):
                j = int(involved[at])
                left += v[j] * ((values[i, j] if by_rows else values[j, i]) - w.gram[CENTRE, j])
            squares += left * left
            rows += 1
    return squares <= rows * _noise(w, v)


@kernel
def share_out(work: Array, null: Array) -> float:
    """Take the coefficients to minimum norm. Return the change of the intercept.

    The null vectors become orthonormal, by Gram and Schmidt's method, twice over for accuracy.
    """
    count, p = null.shape
    coef = work[COEF]
    change = 0.0
    for at in range(count):
        v = null[at]
        for again in range(2 * at):
            row_add(null, again % at, p, -row_dot(null, again % at, p, v), v, at)
        length = np.sqrt(row_dot(null, at, p, v))
        for j in range(p):
            v[j] /= length
        along = row_dot(null, at, p, coef)
        row_add(null, at, p, -along, coef, at)
        change += along * row_dot(null, at, p, work[CENTRE])
    return change
