"""The driver for a fit on the window that ends at each position.

A *run* is a stretch of windows that all hold its first position. Each of them is three parts:

    the rows from its own start to that of the run's last window        a suffix sum
    the rows from there to the run's first position                     common to the run
    the rows from there to its own end                                  a prefix sum

Nothing is subtracted, so a row that has left a window leaves no trace in it. The shift is the
*anchor*, the last usable row up to the run's first position. Every window that has a usable row
holds it, so a column that is flat within a window sums to exactly zero.
"""

from typing import Any, NamedTuple

from fastreg._kernels.jit.compile import inline, kernel
from fastreg._kernels.jit.lanes import any_lane, lane_numbers, ones_where
from fastreg._kernels.jit.numbers import get, get_one, like, only, put
from fastreg._kernels.jit.simd import LANES, address_of, load, prefetch, splat, total
from fastreg._kernels.many.batch import (
    DUE,
    SETTLED,
    Batch,
    Records,
    choose,
    entry,
    solve,
    status_of,
    write,
)
from fastreg._kernels.many.centring import centre, decay, is_weighted
from fastreg._kernels.many.rows import (
    USABLE,
    Panel,
    Rows,
    half_lives,
    last_in,
    last_usable,
    read,
    row_at,
)
from fastreg._kernels.many.running_sums import join, sum_prefixes, sum_suffixes
from fastreg._kernels.many.sums import Sums
from fastreg._kernels.many.tree import BLOCK, Tree, sum_range
from fastreg._types import Array, Range

MOST_HALF_LIVES = 32  # in a run, so that its weights stay in range and its anchor counts
MOST_CARRIED = 8192  # rows that are added to the same sums, whose rounding grows with them


class Windows(NamedTuple):
    bounds: Array  # the first position of each group, and then the end of the last
    length: int  # the most positions in a window
    least_length: int  # a shorter window has no fit
    starts: Array  # the first position of each window of time; empty for windows of a length


class WindowSpace(NamedTuple):
    """What one thread works in."""

    leaving: Panel  # the rows that leave during a run
    entering: Panel  # those that enter
    common: Sums
    starts: Array  # one line: those of the run's windows, counted from the first of them
    suffixes: Array  # for each vector of the leaving rows, the sums from each row on, by `entry`
    prefixes: Array  # the common part, and the entering rows up to each lane of the last vector
    sums: Array  # of the batch
    batch: Batch
    dropped: Array  # a count for each series


class Run(NamedTuple):
    series: int
    first: int  # position
    size: int  # in windows
    start: int  # of the first window
    anchor: int  # a position, or -1 if the group has had no usable row
    last_usable: int  # the same up to the end of the run


@kernel
def fit_windows(
    rows: Rows,
    windows: Windows,
    tree: Tree,
    span: Range,
    method: Any,
    space: WindowSpace,
    records: Records,
) -> None:
    """Fill the records of a span of windows, counted through one series after another."""
    n = windows.bounds[-1]
    for series in range(span[0] // n, (span[1] - 1) // n + 1):
        first = max(span[0] - series * n, 0)
        stop = min(span[1] - series * n, n)
        group = 0
        run = Run(series, 0, 0, -1, -1, -1)
        while True:
            while first < stop and status_of(records, series * n + first) == SETTLED:
                first += 1
            if first == stop:
                break
            while windows.bounds[group + 1] <= first:
                group += 1
            start = window_start(windows, windows.bounds[group], first)
            within = windows.bounds[group], min(windows.bounds[group + 1], stop)
            size = _plan_run(rows, windows, first, within, space)
            while status_of(records, series * n + first + size - 1) == SETTLED:
                size -= 1
            planned = Run(series, first, size, start, -1, -1)
            run = _read_run(rows, tree, run, planned, method.intercept, space)
            _solve_run(rows, windows, run, method, space, records)
            first += run.size


@inline
def window_start(windows: Windows, group_start: int, position: int) -> int:
    if len(windows.starts):
        return windows.starts[position]
    return max(group_start, position + 1 - windows.length)


@inline
def _plan_run(rows: Rows, windows: Windows, first: int, within: Range, space: WindowSpace) -> int:
    """The size of the longest run that the workspace holds. It fills `space.starts`."""
    start = window_start(windows, within[0], first)
    most_leaving = (len(space.suffixes) - 1) * LANES
    stop = min(first + space.entering.block, within[1])
    if first - start >= BLOCK:  # the common rows of later runs then end with a whole leaf
        stop = min(stop, (first // BLOCK + 1) * BLOCK)
    while rows.fade > 0 and half_lives(rows, first, stop - 1) > MOST_HALF_LIVES:
        stop -= 1
    for c in range(0, stop - first, LANES):
        if len(windows.starts):
            own = load(windows.starts, first + c, stop - first - c)
        else:
            own = lane_numbers() + splat(first + c + 1 - windows.length)
        own = only(splat(start) < own, own - splat(start))
        put(space.starts, (0, c), own)
        is_beyond = splat(min(first - start, most_leaving)) < own
        if any_lane(is_beyond):
            is_before = (lane_numbers() < splat(stop - first - c)) & ~is_beyond
            return c + int(total(ones_where(is_before)))
    return stop - first


@inline
def _leaving(run: Run, space: WindowSpace) -> int:
    """How many rows leave during a run."""
    return int(space.starts[0, run.size - 1])


@inline
def _read_run(
    rows: Rows, tree: Tree, before: Run, run: Run, intercept: bool, space: WindowSpace
) -> Run:
    """Fill the entering panel, the suffix sums and the common part. Return the run as it is read.

    While no row leaves or fades, a run goes on from the sums and the anchor of the one before.
    """
    panel = space.entering
    size = run.size
    usable, dropped = read(rows, run.series, run.first, size, panel)
    goes_on = before.start == run.start and before.first + before.size == run.first
    goes_on &= before.anchor >= 0 and run.first - before.anchor < MOST_CARRIED
    goes_on &= rows.fade == 0 and _leaving(run, space) == 0
    anchor = before.anchor if goes_on else run.first
    if not goes_on and panel.values[USABLE, 0] == 0:  # a run that begins in a gap ends with it
        size = 1
        while size < run.size and panel.values[USABLE, size] == 0:
            size += 1
        usable, dropped = read(rows, run.series, run.first, size, panel)
        anchor = _anchor_before_gap(rows, before, run, space.leaving)
    space.dropped[run.series] += dropped
    last = run.first + last_in(panel, size) if usable else max(anchor, before.last_usable)
    run = Run(run.series, run.first, size, run.start, anchor, last)
    if not goes_on:
        _take_shift(rows, run, intercept, space)
        _sum_earlier_rows(rows, tree, run, space)
    decay(rows, run.first, size, max(anchor, 0), panel)
    centre(panel, size, space.common.shift, is_weighted(rows))
    return run


@inline
def _anchor_before_gap(rows: Rows, before: Run, run: Run, panel: Panel) -> int:
    """What the run before has seen spares a search through a long gap."""
    unseen = max(before.first + before.size, run.start)
    seen = before.last_usable if before.last_usable >= run.start else -1
    return max(seen, last_usable(rows, run.series, unseen, run.first, panel))


@inline
def _take_shift(rows: Rows, run: Run, intercept: bool, space: WindowSpace) -> None:
    shift = space.common.shift
    row = row_at(rows, max(run.anchor, 0))
    y = len(shift) - 1
    for j in range(1, y + 1):
        value = rows.X[run.series, row, j - 1, 0] if j < y else rows.y[run.series, row, 0]
        shift[j] = value if intercept and run.anchor >= 0 else 0.0
        put(space.batch.shift, j, splat(shift[j]))


@inline
def _sum_earlier_rows(rows: Rows, tree: Tree, run: Run, space: WindowSpace) -> None:
    now = max(run.anchor, 0)
    leaving = _leaving(run, space)
    panel = space.leaving
    common = space.common
    if run.start + leaving < run.first:
        n = sum_range(rows, tree, run.series, (run.start + leaving, run.first), now, panel, common)
        for j in range(len(common.shift)):
            for k in range(j + 1):
                put(space.prefixes, entry(j, k), get_one(common.products, (j, k)))
        put(space.prefixes, len(space.prefixes) - 1, like(space.prefixes, n))
    else:
        for at in range(len(space.prefixes)):
            put(space.prefixes, at, like(space.prefixes, 0.0))
    if leaving:
        read(rows, run.series, run.start, leaving, panel)
        decay(rows, run.start, leaving, now, panel)
        centre(panel, leaving, common.shift, is_weighted(rows))
        sum_suffixes(panel, leaving, space.suffixes)


@inline
def _solve_run(
    rows: Rows, windows: Windows, run: Run, method: Any, space: WindowSpace, records: Records
) -> None:
    batch = space.batch
    any_leave = _leaving(run, space) > 0
    sums = space.sums if any_leave else space.prefixes
    for c in range(0, run.size, LANES):
        lanes = min(LANES, run.size - c)
        sum_prefixes(space.entering, c, space.prefixes)
        if any_leave:
            join(space.prefixes, space.suffixes, space.starts, c, lanes, sums)
        _assign_lanes(rows, windows, run.series, run.first + c, lanes, batch, records)
        length = splat(run.first + c + 1 - run.start) + lane_numbers() - get(space.starts, (0, c))
        if choose(batch, sums, splat(windows.least_length) <= length, records):
            solve(method, sums, batch)
        write(batch, sums, records)


@inline
def _assign_lanes(
    rows: Rows,
    windows: Windows,
    series: int,
    first: int,
    lanes: int,
    batch: Batch,
    records: Records,
) -> None:
    fit = series * windows.bounds[len(windows.bounds) - 1] + first
    status = load(records.status, fit, lanes) if records.redo else splat(DUE)
    put(batch.status, 0, only(lane_numbers() < splat(lanes), status))
    for lane in range(LANES):
        batch.fit[lane] = fit + lane
        record = series * rows.X.shape[1] + row_at(rows, first + min(lane, lanes - 1))
        batch.record[lane] = record
        if len(rows.order):  # the records are scattered, so fetch them while the batch is solved
            prefetch(address_of(records.figures, (record, 0)))
            prefetch(address_of(records.figures, (record + 1, 0)) - 1)
