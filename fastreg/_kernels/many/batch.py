"""A batch of fits, one in each lane, and the records into which their answers go."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import inline
from fastreg._kernels.jit.lanes import any_lane, as_two_counts, equal, ones_where, where
from fastreg._kernels.jit.numbers import get, put, rounded
from fastreg._kernels.jit.simd import LANES, load_transposed, splat, store
from fastreg._types import Array

# The items of a record. The coefficients come last, and then any standard errors, that of the
# intercept first. The first item holds two 32-bit counts.
COUNTS, LOSS, R2, INTERCEPT, COEF = range(5)
N, RANK = range(2)
UNKNOWN, UNSETTLED = -1, -2  # in place of a rank

# The status of a fit. From `OF_RANK` on it is due, and its rank is known to be the excess.
SETTLED, DUE, OF_RANK = range(3)


class Records(NamedTuple):
    figures: Array  # a row for each fit, so that a write in any order touches one place in memory
    status: Array  # of each fit, in the order in which the driver meets them
    min_rows: int
    redo: bool  # whether only the fits that are due are to be solved


class Batch(NamedTuple):
    """The arrays of floats have a column for each lane."""

    shift: Array  # a row for each term
    status: Array  # one row; a lane that is not in use counts as settled
    wanted: Array  # one row: one in the lanes that are due and have enough rows
    answer: Array  # a row for each item of a record, with the rank in place of the counts
    fit: Array  # the number of each lane's fit
    record: Array  # and that of its record


def solve(method: Any, sums: Array, batch: Batch) -> None:
    """Fill `batch.answer`. `sums` holds the products of each lane by `entry`, and then its n."""
    raise NotImplementedError("only kernels can call this")


@inline
def entry(j: int, k: int) -> int:
    """Where `[j, k]` of a lower triangle is, with its rows laid end to end."""
    return (j * (j + 1) >> 1) + k


@inline
def status_of(records: Records, fit: int) -> int:
    return records.status[np.uintp(fit)] if records.redo else DUE


@inline
def usable_rows(sums: Array) -> Any:
    return rounded(get(sums, len(sums) - 1))


@inline
def choose(batch: Batch, sums: Array, is_complete: Any, records: Records) -> bool:
    """Mark the lanes that are wanted, and say if there are any."""
    has_rows = is_complete & (splat(records.min_rows) <= usable_rows(sums))
    is_wanted = has_rows & (splat(SETTLED) < get(batch.status, 0))
    put(batch.wanted, 0, ones_where(is_wanted))
    return any_lane(is_wanted)


@inline
def write(batch: Batch, sums: Array, records: Records) -> None:
    """Copy the answers that are due to their records. One with too few rows is NaN."""
    answer = batch.answer
    is_wanted = splat(0.0) < get(batch.wanted, 0)
    rank = where(is_wanted, get(answer, COUNTS), splat(0.0))
    if records.redo or any_lane(equal(rank, splat(UNSETTLED))):
        _note_status(batch, records)
    if any_lane(~is_wanted):
        for item in range(LOSS, len(answer)):
            put(answer, item, where(is_wanted, get(answer, item), splat(np.nan)))
    put(answer, COUNTS, as_two_counts(usable_rows(sums), rank))
    for item in range(0, len(answer), LANES):
        by_lane = load_transposed(answer, item, 0, len(answer) - 1, LANES)
        for lane in range(LANES):
            if batch.status[0, lane]:
                place = batch.record[lane], item
                store(records.figures, place, len(answer) - item, by_lane[lane])


@inline
def _note_status(batch: Batch, records: Records) -> None:
    for lane in range(LANES):
        if batch.status[0, lane]:
            is_left = batch.wanted[0, lane] > 0 and batch.answer[COUNTS, lane] == UNSETTLED
            records.status[batch.fit[lane]] = DUE if is_left else SETTLED
