"""From sums of products about a shift to covariances about the mean."""

from typing import Any

import numpy as np

from fastreg._kernels.jit.compile import as_helper, inline, kernel
from fastreg._types import Array

SAMPLE_ROWS = 8
STRIP = 16  # rows of a triangle that are mirrored at a time, so that writes fill cache lines


@inline
def explained(coef: Any, xy: Any, correlation: Any) -> Any:
    """One column's part in `yy - loss`, or from Python, each column's.

    The loss from moments is `yy - 2 * coef @ xy + coef @ gram @ coef`. With the correlations
    `xy - gram @ coef` at hand, that is yy less the sum of these terms.
    """
    return coef * (xy + correlation)


@kernel
def sample_mean(values: Array, by_rows: bool, weights: Array, out: Array) -> None:
    """The weighted mean of each column over a few spread rows: a shift that costs no pass."""
    n = values.shape[0] if by_rows else values.shape[1]
    weight_so_far = 0.0
    for i in range(0, n, (n + SAMPLE_ROWS - 1) // SAMPLE_ROWS):
        weight = weights[i] if len(weights) else 1.0
        weight_so_far += weight
        share = weight / weight_so_far if weight > 0 else 0.0
        for j in range(len(out)):
            out[j] += share * ((values[i, j] if by_rows else values[j, i]) - out[j])


@kernel
def centre_in_place(sums: Array, size: int, about_mean: bool) -> float:
    """Turn the lower triangle that `gram` returns into covariances, and return the total weight.

    The leading `size` x `size` block becomes symmetric, and row `size` becomes the means, or
    zeros if the products are to stay about the shift.
    """
    weight = sums[size, size]
    share = 1 / weight if weight > 0 else 0.0
    for j in range(size):
        sums[size, j] *= share if about_mean else 0.0
    _to_covariances(sums, size, share, sums[size])
    return weight


@kernel
def to_covariances(sums: Array, size: int, share: float, mean: Array) -> None:
    """Make the leading block `share * sums - outer(mean, mean)`, from its lower triangle."""
    for near in range(0, size, STRIP):
        end = np.uintp(min(near + STRIP, size))
        for j in range(end):
            first = np.uintp(near if near > np.intp(j) else np.intp(j))
            for i in range(first, end):
                sums[i, j] = sums[j, i] = sums[i, j] * share - mean[i] * mean[j]


_to_covariances = as_helper(to_covariances)


@kernel
def scale_to_unit_diagonal(gram: Array, ridge: Array, scale: Array, out: Array) -> None:
    """Write the lower triangle of `gram + diag(ridge)`, times `scale` on both sides, to `out`.

    `scale` is overwritten. Where it was zero it stays so, and the row is that of the identity.
    """
    for i in range(len(scale)):
        diagonal = gram[i, i] + ridge[i]
        scale[i] = 1 / np.sqrt(diagonal) if scale[i] else 0.0
        for j in range(i):
            out[i, j] = gram[i, j] * scale[i] * scale[j]
        out[i, i] = 1.0
