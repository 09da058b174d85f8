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

from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._kernels.jit.numbers import (
    first_lane,
    get,
    get_one,
    last_lane,
    like,
    prefix_sums,
    put,
    suffix_sums,
)
from fastreg._kernels.jit.simd import LANES, splat
from fastreg._kernels.many.batch import Batch, Records, enter, entry, is_due, solve, write
from fastreg._kernels.many.rows import (
    USABLE,
    Panel,
    Rows,
    centre,
    decay,
    half_lives,
    is_weighted,
    last_in,
    last_usable,
    read,
    row_at,
)
from fastreg._kernels.many.sums import Sums
from fastreg._kernels.many.tree import BLOCK, Tree, sum_range
from fastreg._types import Array, Range

MOST_HALF_LIVES = 32  # in a run, so that its weights stay in range and its anchor counts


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
    starts: Array  # of the run's windows, counted from the first of them
    suffix: Array  # numbers: the suffix sums of one product, and then those that the windows take
    sums: Array  # a batch's sums for each vector of the run's windows
    batch: Batch
    dropped: Array  # a count for each series


class Run(NamedTuple):
    series: int
    first: int  # position
    size: int  # in windows
    start: int  # of the first window
    anchor: int  # a position, or -1 if the group has had no usable row


@kernel
def fit_windows(
    rows: Rows,
    windows: Windows,
    tree: Tree,
    span: Range,
    method: Any,
    space: WindowSpace,
    records: Records,
) -> int:
    """Fill the records of a span of windows, counted through one series after another.

    Return how many are left unsettled.
    """
    n = windows.bounds[-1]
    unsettled = 0
    for series in range(span[0] // n, (span[1] - 1) // n + 1):
        first = max(span[0] - series * n, 0)
        stop = min(span[1] - series * n, n)
        group = 0
        seen = (-1, -1)
        while first < stop:
            while windows.bounds[group + 1] <= first:
                group += 1
            if not is_due(records, _record(rows, series, first)):
                first += 1
                continue
            within = windows.bounds[group], min(windows.bounds[group + 1], stop)
            run = _plan_run(rows, windows, series, first, within, space, records)
            run, seen = _read_entering(rows, run, seen, method.intercept, space)
            _sum_run(rows, tree, run, space)
            unsettled += _solve_run(rows, windows, run, method, space, records)
            first += run.size
    return unsettled


@inline
def _record(rows: Rows, series: int, position: int) -> int:
    return series * rows.X.shape[1] + row_at(rows, position)


@inline
def window_start(windows: Windows, group_start: int, position: int) -> int:
    if len(windows.starts):
        return windows.starts[position]
    return max(group_start, position + 1 - windows.length)


@helper
def _plan_run(
    rows: Rows,
    windows: Windows,
    series: int,
    first: int,
    within: Range,
    space: WindowSpace,
    records: Records,
) -> Run:
    """The longest run from this position that the workspace holds. It fills `space.starts`."""
    start = window_start(windows, within[0], first)
    stop = min(first + len(space.sums) * LANES, within[1])
    if first - start >= BLOCK:  # the common rows of later runs then end with a whole leaf
        stop = min(stop, (first // BLOCK + 1) * BLOCK)
    while rows.fade > 0 and half_lives(rows, first, stop - 1) > MOST_HALF_LIVES:
        stop -= 1
    latest_start = min(first, start + BLOCK - 1)
    count = 0
    while first + count < stop:
        own = window_start(windows, within[0], first + count)
        if own > latest_start:
            break
        space.starts[count] = own - start
        count += 1
    while not is_due(records, _record(rows, series, first + count - 1)):
        count -= 1
    return Run(series, first, count, start, -1)


@helper
def _read_entering(
    rows: Rows, run: Run, seen: Range, intercept: bool, space: WindowSpace
) -> tuple[Run, Range]:
    """Read the run's own rows, and find its anchor and shift.

    A run that begins in a gap ends with the gap. `seen` is the position up to which rows have been
    looked at, and the last usable one among them, which spares a search through a long gap.
    """
    panel = space.entering
    count = run.size
    usable, dropped = read(rows, run.series, run.first, count, panel)
    anchor = run.first
    anchored = panel
    if panel.values[USABLE, 0] == 0:
        count = 1
        while count < run.size and panel.values[USABLE, count] == 0:
            count += 1
        usable, dropped = read(rows, run.series, run.first, count, panel)
        anchored = space.leaving
        anchor = last_usable(rows, run.series, max(seen[0], run.start), run.first, anchored)
        anchor = max(anchor, seen[1] if seen[1] >= run.start else -1)
        read(rows, run.series, max(anchor, 0), 1, anchored)
    for j in range(1, len(space.common.shift)):
        space.common.shift[j] = anchored.values[j, 0] if intercept and anchor >= 0 else 0.0
    space.dropped[run.series] += dropped
    last = run.first + last_in(panel, count) if usable else anchor
    return Run(run.series, run.first, count, run.start, anchor), (run.first + count, last)


@helper
def _sum_run(rows: Rows, tree: Tree, run: Run, space: WindowSpace) -> None:
    """Fill `space.sums` with the three parts of each window."""
    shift = space.common.shift
    now = max(run.anchor, 0)
    leaving = space.starts[run.size - 1]
    common = run.start + leaving, run.first
    n = sum_range(rows, tree, run.series, common, now, space.leaving, space.common)
    read(rows, run.series, run.start, leaving, space.leaving)
    decay(rows, run.start, leaving, now, space.leaving)
    centre(space.leaving, leaving, shift, is_weighted(rows))
    decay(rows, run.first, run.size, now, space.entering)
    centre(space.entering, run.size, shift, is_weighted(rows))

    is_steady = True  # whether one row leaves as each enters
    for c in range(run.size):
        is_steady &= space.starts[c] == c
    for j in range(len(shift)):
        for k in range(j + 1):
            _sum_leaving(space.leaving.WZ, j, space.leaving.Z, k, run.size, is_steady, space)
            part = get_one(space.common.products, (j, k))
            _sum_entering(
                space.entering.WZ,
                j,
                space.entering.Z,
                k,
                run.size,
                part,
                space,
                entry(j, k),
                is_steady,
            )
    _sum_leaving(space.leaving.Z, USABLE, space.leaving.Z, USABLE, run.size, is_steady, space)
    part = like(space.suffix, n)
    _sum_entering(
        space.entering.Z,
        USABLE,
        space.entering.Z,
        USABLE,
        run.size,
        part,
        space,
        entry(len(shift), 0),
        is_steady,
    )


@inline
def _sum_leaving(
    A: Array, j: int, B: Array, k: int, count: int, is_steady: bool, space: WindowSpace
) -> None:
    suffix = space.suffix
    leaving = space.starts[count - 1]
    if leaving == 0:
        return
    later = like(suffix, 0.0)
    end = (leaving + LANES - 1) // LANES * LANES
    put(suffix, (0, end), later)
    for c in range(end - LANES, -1, -LANES):
        own = suffix_sums(get(A, (j, c)) * get(B, (k, c)))
        put(suffix, (0, c), own + later)
        later = later + first_lane(own)
    for c in range(0 if is_steady else count):
        suffix[1, c] = suffix[0, space.starts[c]]


@inline
def _sum_entering(
    A: Array,
    j: int,
    B: Array,
    k: int,
    count: int,
    earlier: Any,
    space: WindowSpace,
    at: int,
    is_steady: bool,
) -> None:
    has_suffix = space.starts[count - 1] > 0
    line = 0 if is_steady else 1
    for c in range(0, count, LANES):
        own = prefix_sums(get(A, (j, c)) * get(B, (k, c)))
        whole = own + earlier
        earlier = earlier + last_lane(own)
        if has_suffix:
            whole = whole + get(space.suffix, (line, c))
        put(space.sums[c // LANES], at, whole)


@helper
def _solve_run(
    rows: Rows, windows: Windows, run: Run, method: Any, space: WindowSpace, records: Records
) -> int:
    batch = space.batch
    terms = len(batch.shift)
    for j in range(terms):
        put(batch.shift, j, splat(space.common.shift[j]))
    unsettled = 0
    for c in range(0, run.size, LANES):
        sums = space.sums[c // LANES]
        lanes = min(LANES, run.size - c)
        put(batch.wanted, 0, splat(0.0))
        any_wanted = False
        for lane in range(lanes):
            position = run.first + c + lane
            is_complete = position + 1 - run.start - space.starts[c + lane] >= windows.least_length
            n = int(sums[entry(terms, 0), lane].real)
            record = _record(rows, run.series, position)
            any_wanted |= enter(records, record, n, is_complete, batch, lane)
        if any_wanted:
            solve(method, sums, batch)
            unsettled += write(batch, lanes, records)
    return unsettled
