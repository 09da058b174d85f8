"""The driver for a fit on each group of rows, or on each problem of a stack.

A long fit is summed alone, with its rows across the lanes. Adding up those lanes would take most of
the time of a short fit, so a batch of short ones is summed side by side, each in its own lane.
Either way the shift is the mean of the first usable rows.
"""

from typing import Any, NamedTuple

from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._kernels.jit.lanes import any_lane, where
from fastreg._kernels.jit.numbers import get, like, only, plus_product, put
from fastreg._kernels.jit.simd import LANES, address_of, muladd, prefetch, splat
from fastreg._kernels.linalg.covariance import SAMPLE_ROWS
from fastreg._kernels.linalg.storage import four_from
from fastreg._kernels.many.batch import (
    COUNTS,
    SETTLED,
    UNSETTLED,
    Batch,
    Records,
    choose,
    entry,
    solve,
    status_of,
    write,
)
from fastreg._kernels.many.centring import centre, centre_line, take_mean
from fastreg._kernels.many.rows import USABLE, Panel, Rows, read, read_lane, read_stack, screen
from fastreg._kernels.many.sandwich import Sandwich, make_robust
from fastreg._kernels.many.sums import Sums, add_panel, clear
from fastreg._types import Array, Range


class GroupSpace(NamedTuple):
    """What one thread works in."""

    panel: Panel
    alone: Sums  # of a long fit
    sums: Array  # of the batch
    batch: Batch
    dropped: Array  # one count
    short: int  # the most rows of fits that are summed side by side; the panel holds them all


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
) -> None:
    """Fill the records of these fits."""
    batch = space.batch
    fit, stop = fits
    while fit < stop:
        fit, lanes, longest = _next_batch(bounds, fit, stop, batch, records)
        if longest <= space.short:
            _sum_side_by_side(rows, bounds, lanes, longest, method.intercept, space)
        else:
            for lane in range(lanes):
                _sum_alone(rows, bounds, lane, method.intercept, space)
        if choose(batch, space.sums, splat(0.0) <= splat(0.0), records):
            solve(method, space.sums, batch)
        if sandwich is not None:
            for lane in range(lanes):
                if batch.wanted[0, lane] and batch.answer[COUNTS, lane] != UNSETTLED:
                    problem, positions = locate(bounds, batch.fit[lane])
                    panel = space.panel
                    make_robust(sandwich, method, batch, lane, rows, problem, positions, panel)
        write(batch, space.sums, records)


@inline
def _next_batch(
    bounds: Array, fit: int, stop: int, batch: Batch, records: Records
) -> tuple[int, int, int]:
    """Give the lanes to fits that are due. Return the next fit, the lanes and their most rows."""
    lanes = longest = 0
    put(batch.status, 0, splat(SETTLED))
    while fit < stop and lanes < LANES:
        if status_of(records, fit) != SETTLED:
            batch.status[0, lanes] = status_of(records, fit)
            batch.fit[lanes] = batch.record[lanes] = fit
            start, end = locate(bounds, fit)[1]
            longest = max(longest, end - start)
            lanes += 1
        fit += 1
    return fit, lanes, longest


@helper
def _sum_alone(rows: Rows, bounds: Array, lane: int, intercept: bool, space: GroupSpace) -> None:
    problem, (start, stop) = locate(bounds, space.batch.fit[lane])
    panel = space.panel
    shift, products = space.alone
    clear(products)
    n = 0
    for first in range(start, stop, panel.block):
        count = min(panel.block, stop - first)
        usable, dropped = read(rows, problem, first, count, panel)
        space.dropped[0] += dropped
        if usable and n == 0 and intercept:
            take_mean(panel, count, rows.weighted, shift)
        centre(panel, count, shift, rows.weighted)
        add_panel(products, panel, count, _coming(rows, problem, first, count))
        n += usable
    for j in range(len(shift)):
        space.batch.shift[j, lane] = shift[j]
        for k in range(j + 1):
            space.sums[entry(j, k), lane] = products[j, k]
    space.sums[entry(len(shift), 0), lane] = n


@inline
def _coming(rows: Rows, problem: int, first: int, count: int) -> Range:
    """The addresses of a block's share of the next problem, if X is a stack."""
    X = rows.X
    row_bytes = X.shape[2] * X.itemsize if X.strides[0] else 0
    start = address_of(X, (problem + 1, 0, 0, 0)) + first * row_bytes
    return start, start + count * row_bytes


@helper
def _sum_side_by_side(
    rows: Rows, bounds: Array, lanes: int, longest: int, intercept: bool, space: GroupSpace
) -> None:
    """Each vector of the panel holds one row of every fit."""
    panel = space.panel
    count = longest * LANES
    first = space.batch.fit[0]
    are_adjacent = space.batch.fit[lanes - 1] == first + lanes - 1
    if not (are_adjacent and read_stack(rows, first, lanes, panel)):
        _read_lanes(rows, bounds, lanes, count, space)
    usable, dropped = screen(panel, count)
    space.dropped[0] += dropped
    put(space.sums, len(space.sums) - 1, like(space.sums, usable))
    for j in range(len(panel.values)):
        shift = _means(panel, j, count) if intercept and j else splat(0.0)
        put(space.batch.shift, j, shift)
        centre_line(panel, j, count, shift, rows.weighted)
        _sum_products(panel, j, count, space.sums, _coming_term(rows, first + LANES, j))


@inline
def _read_lanes(rows: Rows, bounds: Array, lanes: int, count: int, space: GroupSpace) -> None:
    panel = space.panel
    for c in range(0, count, LANES):
        put(panel.weights, (0, c), splat(0.0))
        for j in range(1, len(panel.values)):
            put(panel.values, (j, c), splat(0.0))
    for lane in range(lanes):
        problem, (start, stop) = locate(bounds, space.batch.fit[lane])
        read_lane(rows, problem, start, stop - start, panel, lane)


@inline
def _coming_term(rows: Rows, problem: int, j: int) -> int:
    """The address of one term's share of a stack's batch, which starts with this problem."""
    n, p = rows.X.shape[1:3]
    if j == 0 or j > p:
        return address_of(rows.y if j else rows.weights, (problem, 0, 0))
    return address_of(rows.X, (problem, 0, 0, 0)) + (j - 1) * n * LANES * rows.X.itemsize


@inline
def _means(panel: Panel, j: int, count: int) -> Any:
    """Each lane's mean of a term over its first rows, about one to keep a constant exact."""
    zero = origin = sums = weights = taken = splat(0.0)
    for c in range(0, count, LANES):
        weight = only(taken < splat(SAMPLE_ROWS), get(panel.weights, (0, c)))
        value = get(panel.values, (j, c))
        origin = where(zero < weights, origin, value)
        sums = muladd(weight, only(zero < weight, value - origin), sums)
        weights = weights + weight
        taken = taken + get(panel.values, (USABLE, c))
        if not any_lane(taken < splat(SAMPLE_ROWS)):
            break
    return origin + sums / weights


@inline
def _sum_products(panel: Panel, j: int, count: int, sums: Array, coming: int) -> None:
    """Those of term j with the terms up to it, four at a time, while some memory is fetched."""
    for first in range(0, j + 1, 4):
        k0, k1, k2, k3 = four_from(first, j + 1)
        s0 = s1 = s2 = s3 = like(sums, 0.0)
        for c in range(0, count, LANES):
            prefetch(coming + 8 * c)
            weighted = get(panel.WZ, (j, c))
            s0 = plus_product(s0, weighted, get(panel.Z, (k0, c)))
            s1 = plus_product(s1, weighted, get(panel.Z, (k1, c)))
            s2 = plus_product(s2, weighted, get(panel.Z, (k2, c)))
            s3 = plus_product(s3, weighted, get(panel.Z, (k3, c)))
        put(sums, entry(j, k0), s0)
        put(sums, entry(j, k1), s1)
        put(sums, entry(j, k2), s2)
        put(sums, entry(j, k3), s3)
