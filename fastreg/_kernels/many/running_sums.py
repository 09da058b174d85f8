"""Prefix and suffix sums of the products of a panel's rows, with a row in each lane.

Each is laid out as a batch's sums: the products by `entry`, and then the count of usable rows.
"""

import numpy as np

from fastreg._kernels.jit.compile import inline
from fastreg._kernels.jit.lanes import any_lane, equal, lane_numbers
from fastreg._kernels.jit.numbers import get, get_one, like, prefix_sums, put, suffix_sums
from fastreg._kernels.jit.simd import LANES, splat
from fastreg._kernels.many.rows import USABLE, Panel
from fastreg._types import Array


@inline
def sum_suffixes(panel: Panel, count: int, suffixes: Array) -> None:
    """They end with a vector of zeros, for the window that holds none of these rows."""
    vectors = (count + LANES - 1) // LANES
    for at in range(suffixes.shape[1]):
        put(suffixes[vectors], at, like(suffixes, 0.0))
    for vector in range(vectors - 1, -1, -1):
        out = suffixes[vector]
        later = suffixes[vector + 1]
        c = vector * LANES
        at = 0
        for j in range(len(panel.values)):
            weighted = get(panel.WZ, (j, c))
            for k in range(j + 1):
                put(out, at, suffix_sums(weighted * get(panel.Z, (k, c))) + get_one(later, at))
                at += 1
        put(out, at, suffix_sums(get(panel.Z, (USABLE, c))) + get_one(later, at))


@inline
def sum_prefixes(panel: Panel, c: int, prefixes: Array) -> None:
    """Move the prefix sums on by a vector of rows."""
    at = 0
    for j in range(len(panel.values)):
        weighted = get(panel.WZ, (j, c))
        for k in range(j + 1):
            own = prefix_sums(weighted * get(panel.Z, (k, c)))
            put(prefixes, at, own + get_one(prefixes, (at, LANES - 1)))
            at += 1
    own = prefix_sums(get(panel.Z, (USABLE, c)))
    put(prefixes, at, own + get_one(prefixes, (at, LANES - 1)))


@inline
def join(prefixes: Array, suffixes: Array, starts: Array, c: int, lanes: int, sums: Array) -> None:
    """Fill a batch's sums with the whole windows from number c on."""
    taken = suffixes[c // LANES]
    is_inside = lane_numbers() < splat(lanes)
    if any_lane(is_inside & ~equal(get(starts, (0, c)), lane_numbers() + splat(c))):
        taken = sums  # rows do not leave one by one, so each window picks its own
        for lane in range(lanes):
            vector, own = divmod(np.uintp(starts[0, c + lane]), np.uintp(LANES))
            for at in range(np.uintp(len(sums))):
                sums[at, np.uintp(lane)] = suffixes[vector, at, own]
    for at in range(len(sums)):
        put(sums, at, get(prefixes, at) + get(taken, at))
