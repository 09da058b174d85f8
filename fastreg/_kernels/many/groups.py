"""The driver for a fit on each group of rows, or on each problem of a stack."""

from typing import Any, NamedTuple

from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.many.batch import (
    COUNTS,
    UNSETTLED,
    Batch,
    Records,
    enter,
    entry,
    is_due,
    solve,
    write,
)
from fastreg._kernels.many.rows import Panel, Rows, centre, read, take_mean
from fastreg._kernels.many.sandwich import Sandwich, make_robust
from fastreg._kernels.many.sums import Sums, add_panel, clear
from fastreg._types import Array, Range


class GroupSpace(NamedTuple):
    """What one thread works in."""

    panel: Panel
    one: Sums  # of the fit that is being read
    sums: Array  # of the batch
    batch: Batch
    dropped: Array  # one count


@inline
def locate(bounds: Array, fit: int) -> tuple[int, Range]:
    """A fit's problem and positions. There is either one problem, or one group."""
    if len(bounds) == 2:
        return fit, (bounds[0], bounds[1])
    return 0, (bounds[fit], bounds[fit + 1])


@kernel
def fit_groups(
    rows: Rows,
    bounds: Array,
    fits: Range,
    method: Any,
    sandwich: Sandwich | None,
    space: GroupSpace,
    records: Records,
) -> int:
    """Fill the records of these fits, and count those that are left unsettled."""
    batch = space.batch
    unsettled = 0
    fit, stop = fits
    while fit < stop:
        fit, lanes = _fill_batch(rows, bounds, fit, stop, method.intercept, space, records)
        solve(method, space.sums, batch)
        if sandwich is not None:
            for lane in range(lanes):
                if batch.answer[COUNTS, lane] != UNSETTLED:
                    problem, positions = locate(bounds, batch.record[lane])
                    panel = space.panel
                    make_robust(sandwich, method, batch, lane, rows, problem, positions, panel)
        unsettled += write(batch, lanes, records)
    return unsettled


@inline
def _fill_batch(
    rows: Rows,
    bounds: Array,
    fit: int,
    stop: int,
    intercept: bool,
    space: GroupSpace,
    records: Records,
) -> tuple[int, int]:
    """Give the lanes to the next fits that need solving. Return the next, and the lanes used."""
    lanes = 0
    for lane in range(LANES):
        space.batch.wanted[0, lane] = 0.0
    while fit < stop and lanes < LANES:
        if is_due(records, fit):
            problem, positions = locate(bounds, fit)
            n = _sum_rows(rows, problem, positions, intercept, space)
            if enter(records, fit, n, True, space.batch, lanes):
                _copy_to_lane(space, n, lanes)
                lanes += 1
        fit += 1
    return fit, lanes


@helper
def _sum_rows(
    rows: Rows, problem: int, positions: Range, intercept: bool, space: GroupSpace
) -> int:
    """Sum the products about the mean of the first block with a usable row, and count such rows."""
    start, stop = positions
    panel = space.panel
    block = len(panel.weights)
    clear(space.one.products)
    n = 0
    for first in range(start, stop, block):
        count = min(block, stop - first)
        usable, dropped = read(rows, problem, first, count, panel)
        space.dropped[0] += dropped
        if usable and n == 0 and intercept:
            take_mean(panel, count, rows.weighted, space.one.shift)
        centre(panel, count, space.one.shift, rows.weighted)
        add_panel(space.one.products, panel, count)
        n += usable
    return n


@inline
def _copy_to_lane(space: GroupSpace, n: int, lane: int) -> None:
    terms = len(space.one.shift)
    for j in range(terms):
        space.batch.shift[j, lane] = space.one.shift[j]
        for k in range(j + 1):
            space.sums[entry(j, k), lane] = space.one.products[j, k]
    space.sums[entry(terms, 0), lane] = n
