"""Read the rows of a fit into a panel, a block at a time, and screen out those that do not count.

A *position* numbers the rows once they are sorted by group. A row is *usable* if it has no missing
value and its weight is positive. A *term* is the constant, a column of X, or y, in that order.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import helper, inline
from fastreg._kernels.jit.lanes import any_lane, equal, magnitude, ones_where, where
from fastreg._kernels.jit.numbers import like, only, put
from fastreg._kernels.jit.simd import LANES, load, muladd, splat, store, total
from fastreg._types import Array

USABLE = 0  # the constant term, which is one in a usable row and zero in any other


class Rows(NamedTuple):
    """The caller's data. Each array of values has a first axis for the problem or the series.

    They also have a last axis that means nothing. It hides their layout from Numba, which would
    otherwise compile again for each combination of layouts.
    """

    X: Array
    y: Array
    weights: Array
    weighted: bool  # if not, `weights` are not read
    equal_weights: bool  # whether every positive weight counts as one
    order: Array  # the row at each position; empty if they are the same
    fade: float  # one over the half-life, or zero
    clock: Array  # the time at each position, for a half-life in time; empty for one in rows


class Panel(NamedTuple):
    """A block of rows, with a line for each term."""

    values: Array
    weights: Array
    Z: Array  # numbers: the values less a shift, and zero in rows that are not usable
    WZ: Array  # Z times the weights
    is_invalid: Array  # one flag, set by an infinite value or a negative weight


@inline
def row_at(rows: Rows, position: int) -> int:
    return rows.order[position] if len(rows.order) else position


@inline
def half_lives(rows: Rows, earlier: int, later: int) -> float:
    """Those that pass between two positions."""
    elapsed = rows.clock[later] - rows.clock[earlier] if len(rows.clock) else later - earlier
    return elapsed * rows.fade


@inline
def _copy(source: Array, order: Array, start: int, count: int, out: Array) -> None:
    first = np.uintp(start)
    if len(order):
        for c in range(np.uintp(count)):
            out[c] = source[np.uintp(order[first + c])]
    else:
        for c in range(np.uintp(count)):
            out[c] = source[first + c]


@helper
def read(rows: Rows, problem: int, start: int, count: int, panel: Panel) -> tuple[int, int]:
    """Fill the values and weights of a panel. Count its usable rows, and those with a gap."""
    p = rows.X.shape[2]
    for j in range(p):
        _copy(rows.X[problem, :, j, 0], rows.order, start, count, panel.values[1 + j])
    _copy(rows.y[problem, :, 0], rows.order, start, count, panel.values[1 + p])
    if rows.weighted:
        _copy(rows.weights[problem, :, 0], rows.order, start, count, panel.weights)
        for c in range(count if rows.equal_weights else 0):
            panel.weights[c] = np.sign(panel.weights[c])
    else:
        for c in range(0, count, LANES):
            store(panel.weights, c, LANES, splat(1.0))
    return _screen(panel, count)


@inline
def _screen(panel: Panel, count: int) -> tuple[int, int]:
    zero = splat(0.0)
    usable = zero
    dropped = 0.0
    for c in range(0, count, LANES):
        weight = load(panel.weights, c, count - c)
        probe = weight * zero  # it stays zero only where all the values are finite
        for j in range(1, len(panel.values)):
            probe = muladd(load(panel.values, (j, c), count - c), zero, probe)
        is_whole = equal(probe, zero)
        if any_lane(~is_whole | (weight < zero)):
            dropped += total(ones_where(~is_whole))
            _note_invalid(panel, c, count - c)
        is_usable = is_whole & (zero < weight)
        store(panel.weights, c, LANES, where(is_usable, weight, zero))
        store(panel.values, (USABLE, c), LANES, ones_where(is_usable))
        usable = usable + ones_where(is_usable)
    return int(total(usable)), int(dropped)


@inline
def _note_invalid(panel: Panel, c: int, count: int) -> None:
    weight = load(panel.weights, c, count)
    invalid = (weight < splat(0.0)) | equal(weight, splat(np.inf))
    for j in range(1, len(panel.values)):
        invalid = invalid | equal(magnitude(load(panel.values, (j, c), count)), splat(np.inf))
    if any_lane(invalid):
        panel.is_invalid[0] = True


@helper
def decay(rows: Rows, start: int, count: int, now: int, panel: Panel) -> None:
    """Halve each weight for every half-life from its row to the position `now`."""
    for c in range(count if rows.fade else 0):
        if panel.weights[c] > 0:
            panel.weights[c] *= np.exp2(-half_lives(rows, start + c, now))


@helper
def take_mean(panel: Panel, count: int, weighted: bool, shift: Array) -> None:
    """Set `shift` to the weighted mean of a panel with a usable row. A constant's is exact."""
    heaviest = 0
    while panel.values[USABLE, heaviest] == 0:
        heaviest += 1
    for c in range(count if weighted else 0):
        heaviest = c if panel.weights[c] > panel.weights[heaviest] else heaviest
    weights = splat(0.0)
    for c in range(0, count, LANES):
        weights = weights + load(panel.weights, c, LANES)
    share = 1 / total(weights)
    for j in range(1, len(shift)):
        origin = panel.values[j, heaviest]
        sums = splat(0.0)
        for c in range(0, count, LANES):
            weight = load(panel.weights, c, LANES)
            offset = load(panel.values, (j, c), LANES) - splat(origin)
            sums = muladd(weight, only(splat(0.0) < weight, offset), sums)
        shift[j] = origin + share * total(sums)


@helper
def centre(panel: Panel, count: int, shift: Array, weighted: bool) -> None:
    """Fill Z, and WZ if there are weights. Without them the two are one array."""
    Z = panel.Z
    for j in range(len(shift)):
        origin = like(Z, shift[j])
        for c in range(0, count, LANES):
            is_usable = splat(0.0) < load(panel.values, (USABLE, c), LANES)
            z = only(is_usable, like(Z, load(panel.values, (j, c), LANES)) - origin)
            put(Z, (j, c), z)
            if weighted:
                put(panel.WZ, (j, c), z * like(Z, load(panel.weights, c, LANES)))


@inline
def is_weighted(rows: Rows) -> bool:
    return rows.weighted or rows.fade > 0


@helper
def last_usable(rows: Rows, problem: int, start: int, stop: int, panel: Panel) -> int:
    """The last usable position in a range, or -1. It overwrites the panel."""
    for end in range(stop, start, -LANES):
        first = max(end - LANES, start)
        if read(rows, problem, first, end - first, panel)[0]:
            return first + last_in(panel, end - first)
    return -1


@inline
def last_in(panel: Panel, count: int) -> int:
    """The last usable row of a panel that has one."""
    last = count - 1
    while panel.values[USABLE, last] == 0:
        last -= 1
    return last
