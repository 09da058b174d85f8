"""Arrays laid out for the cache. Kernels and Python both allocate them here."""

import math
from typing import Any

import numpy as np

from fastreg._kernels.jit.compile import allocating, inline
from fastreg._kernels.jit.simd import LANES
from fastreg._types import Array

CACHE_LINE = 64  # bytes


@inline
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@allocating
def aligned_zeros(rows: int, length: int, like: Array) -> Array:
    """Rows of at least this length, in the dtype of `like`, each starting on a cache line.

    A row spans an odd number of cache lines, so that successive rows fall into different sets of
    the cache. At a power of two they would all evict each other.
    """
    per_line = CACHE_LINE // like.itemsize
    stride = round_up(length, 2 * per_line) + per_line
    flat = np.zeros(rows * stride + per_line, like.dtype)
    first = -np.intp(flat.ctypes.data) % CACHE_LINE // like.itemsize
    return flat[first : first + rows * stride].reshape(rows, stride)


def lane_zeros(shape: tuple[int, ...], dtype: Any = float) -> Array:
    """Zeros with a further axis for the lanes, so that no vector straddles a cache line."""
    size = math.prod(shape) * LANES
    return aligned_zeros(1, size, np.empty(0, dtype))[0, :size].reshape(*shape, LANES)
