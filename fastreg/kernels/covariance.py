"""From sums of products about a shift to covariances about the mean."""

import numpy as np

from .._types import Array
from .compile import as_helper, kernel

SAMPLE_ROWS = 8
# A shift further from the mean than this many variances cancels digits: move it and sum again.
FAR_SHIFT = 64.0


@kernel
def sample_mean(values: Array, flipped: bool, weights: Array, out: Array) -> None:
    """The weighted mean of each line at a few spread positions: a shift that costs no pass."""
    n = values.shape[0] if flipped else values.shape[1]
    weight_so_far = 0.0
    for i in range(0, n, (n + SAMPLE_ROWS - 1) // SAMPLE_ROWS):
        weight = weights[i] if len(weights) else 1.0
        weight_so_far += weight
        share = weight / weight_so_far if weight > 0 else 0.0
        for j in range(len(out)):
            out[j] += share * ((values[i, j] if flipped else values[j, i]) - out[j])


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
    for near in range(0, size, 16):  # a strip at a time makes the mirrored writes whole cache lines
        for j in range(np.uintp(min(near + 16, size))):
            for i in range(
                np.uintp(near if near > np.intp(j) else np.intp(j)), np.uintp(min(near + 16, size))
            ):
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
