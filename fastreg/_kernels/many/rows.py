"""Read the rows of a fit into a panel, a block at a time, and screen out those that do not count.

A *position* numbers the rows once they are sorted by group. A row is *usable* if it has no missing
value and its weight is positive. A *term* is the constant, a column of X, or y, in that order.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import helper, inline
from fastreg._kernels.jit.lanes import any_lane, equal, lane_numbers, magnitude, ones_where
from fastreg._kernels.jit.numbers import get, only, put
from fastreg._kernels.jit.simd import (
    LANES,
    address_of,
    load,
    load_transposed,
    prefetch,
    splat,
    store,
    total,
)
from fastreg._types import Array, Range

USABLE = 0  # the constant term, which is one in a usable row and zero in any other


class Rows(NamedTuple):
    """The caller's data. Each array of values has a first axis for the problem or the series.

    They also have a last axis that means nothing. It hides their layout from Numba, which would
    otherwise compile again for each combination of layouts.
    """

    X: Array
    y: Array
    weights: Array
    slabs: Array  # of a stack, each problem's X as one line, if it is stored so; else one zero
    weighted: bool  # if not, `weights` are not read
    equal_weights: bool  # whether every positive weight counts as one
    order: Array  # the row at each position; empty if they are the same
    fade: float  # one over the half-life, or zero
    clock: Array  # the time at each position, for a half-life in time; empty for one in rows


class Panel(NamedTuple):
    """A block of rows, with a line for each term."""

    values: Array
    weights: Array  # one line
    Z: Array  # numbers: the values less a shift, and zero in rows that are not usable
    WZ: Array  # Z times the weights
    is_invalid: Array  # one flag, set by an infinite value or a negative weight
    block: int  # the rows to read at a time


@inline
def row_at(rows: Rows, position: int) -> int:
    return rows.order[position] if len(rows.order) else position


@inline
def half_lives(rows: Rows, earlier: int, later: int) -> float:
    """Those that pass between two positions."""
    elapsed = rows.clock[later] - rows.clock[earlier] if len(rows.clock) else later - earlier
    return elapsed * rows.fade


@inline
def _copy(source: Array, order: Array, start: int, count: int, out: Array, step: int) -> None:
    """`out[::step]` gets the values of a column at these positions."""
    first = np.uintp(start)
    if len(order):
        for c in range(np.uintp(count)):
            out[c * np.uintp(step)] = source[np.uintp(order[first + c])]
    elif step == 1 and source.strides[0] == source.itemsize:
        for at in range(0, count, LANES):
            prefetch(address_of(source, start + count + at))
            store(out, at, LANES, load(source, start + at, count - at))
    else:
        for c in range(np.uintp(count)):
            out[c * np.uintp(step)] = source[first + c]


@inline
def _copy_by_rows(X: Array, start: int, count: int, values: Array) -> None:
    """For rows that are stored whole and in order: read a square, and turn it in the registers."""
    p = X.shape[1]
    for c in range(0, count, LANES):
        for j in range(0, p, LANES):
            square = load_transposed(X, start + c, j, start + count - 1, p - j)
            for lane in range(LANES):
                if j + lane < p:
                    put(values, (1 + j + lane, c), square[lane])


@helper
def read(rows: Rows, problem: int, start: int, count: int, panel: Panel) -> tuple[int, int]:
    """Fill the values and weights of a panel. Count its usable rows, and those with a gap."""
    X = rows.X[problem, :, :, 0]
    p = X.shape[1]
    if p > 2 and X.strides[1] == X.itemsize and len(rows.order) == 0:
        _copy_by_rows(X, start, count, panel.values)
    else:
        for j in range(p):
            _copy(X[:, j], rows.order, start, count, panel.values[1 + j], 1)
    _copy(rows.y[problem, :, 0], rows.order, start, count, panel.values[1 + p], 1)
    _copy_weights(rows, problem, start, count, panel.weights[0], 1)
    usable, dropped = screen(panel, count)
    return int(total(usable)), dropped


@inline
def read_lane(rows: Rows, problem: int, start: int, count: int, panel: Panel, lane: int) -> None:
    """Copy each row to this lane of a vector of its own. The caller must screen them."""
    p = rows.X.shape[2]
    values = panel.values
    for j in range(p):
        _copy(rows.X[problem, :, j, 0], rows.order, start, count, values[1 + j, lane:], LANES)
    _copy(rows.y[problem, :, 0], rows.order, start, count, values[1 + p, lane:], LANES)
    _copy_weights(rows, problem, start, count, panel.weights[0, lane:], LANES)


@inline
def read_stack(rows: Rows, first: int, lanes: int, panel: Panel) -> bool:
    """As `read_lane` for all the rows of adjacent problems, if their layout allows squares."""
    n, p = rows.X.shape[1:3]
    has_lines = rows.y.strides[1] == 8 and (rows.weights.strides[1] == 8 or not rows.weighted)
    if rows.slabs.shape[1] < 2 or rows.equal_weights or not has_lines:
        return False
    problems = first, first + lanes - 1
    by_rows = rows.X.strides[1] > rows.X.strides[2]
    _copy_lines(rows.slabs[:, :, 0], problems, p, by_rows, panel.values[1:])
    _copy_lines(rows.y[:, :, 0], problems, 1, True, panel.values[1 + p :])
    if rows.weighted:
        _copy_lines(rows.weights[:, :, 0], problems, 1, True, panel.weights)
    for c in range(0, 0 if rows.weighted else n * LANES, LANES):
        put(panel.weights, (0, c), ones_where(lane_numbers() < splat(lanes)))
    return True


@inline
def _copy_lines(lines: Array, problems: Range, columns: int, by_rows: bool, out: Array) -> None:
    """Each problem's line holds so many columns. Lanes past the last problem get zeros."""
    length = lines.shape[1]
    end = length // columns * LANES
    is_used = lane_numbers() <= splat(problems[1] - problems[0])
    j = c = 0
    for at in range(0, length, LANES):
        square = load_transposed(lines, problems[0], at, problems[1], length - at)
        for item in range(LANES):
            if at + item < length:
                put(out, (j, c), only(is_used, square[item]))
                if by_rows:
                    j, c = (j + 1, c) if j + 1 < columns else (0, c + LANES)
                else:
                    j, c = (j, c + LANES) if c + LANES < end else (j + 1, 0)


@inline
def _copy_weights(rows: Rows, problem: int, start: int, count: int, out: Array, step: int) -> None:
    if rows.weighted:
        _copy(rows.weights[problem, :, 0], rows.order, start, count, out, step)
    if step == 1 and not rows.weighted:
        for at in range(0, count, LANES):
            store(out, at, LANES, splat(1.0))
    elif rows.equal_weights or not rows.weighted:
        for c in range(np.uintp(count)):
            place = c * np.uintp(step)
            out[place] = np.sign(out[place]) if rows.weighted else 1.0


@inline
def screen(panel: Panel, count: int) -> tuple[Any, int]:
    """Fill the constant term. Count the usable rows of each lane, and all those with a gap."""
    zero = splat(0.0)
    usable = zero
    dropped = 0.0
    for c in range(0, count, LANES):
        is_inside = lane_numbers() < splat(count - c)
        weight = only(is_inside, get(panel.weights, (0, c)))
        probe = weight * zero  # it stays zero only where all the values are finite
        for j in range(1, len(panel.values)):
            probe = probe + get(panel.values, (j, c)) * zero
        has_gap = is_inside & ~equal(probe, zero)
        if any_lane(has_gap | (weight < zero)):
            dropped += total(ones_where(has_gap))
            _note_invalid(panel, c, count - c)
        is_usable = ~has_gap & (zero < weight)
        put(panel.weights, (0, c), only(is_usable, weight))
        put(panel.values, (USABLE, c), ones_where(is_usable))
        usable = usable + ones_where(is_usable)
    return usable, int(dropped)


@inline
def _note_invalid(panel: Panel, c: int, count: int) -> None:
    weight = load(panel.weights, (0, c), count)
    invalid = (weight < splat(0.0)) | equal(weight, splat(np.inf))
    for j in range(1, len(panel.values)):
        invalid = invalid | equal(magnitude(load(panel.values, (j, c), count)), splat(np.inf))
    if any_lane(invalid):
        panel.is_invalid[0] = True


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
