"""A batch of fits, one in each lane, and the records into which their answers go."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import inline
from fastreg._types import Array

# The items of a record. The coefficients come last, and then any standard errors, that of the
# intercept first. The first item holds two 32-bit counts.
COUNTS, LOSS, R2, INTERCEPT, COEF = range(5)
N, RANK = range(2)
UNKNOWN, UNSETTLED = -1, -2  # in place of a rank


class Records(NamedTuple):
    """A row for each fit, so that writing one in any order touches a single place in memory."""

    figures: Array
    counts: Array  # a view of the first item
    min_rows: int
    redo: bool  # whether only the unsettled fits are to be solved


class Batch(NamedTuple):
    """Each array has a column for each lane."""

    shift: Array  # a row for each term
    wanted: Array  # one row: one in the lanes to solve, and zero in the others
    known_rank: Array  # one row: the rank of X with equal weights, or NaN if it is still to judge
    answer: Array  # a row for each item of a record, with the rank in place of the counts
    record: Array  # a vector: where each lane's answer goes


def solve(method: Any, sums: Array, batch: Batch) -> None:
    """Fill `batch.answer`. `sums` holds the products of each lane by `entry`, and then its n."""
    raise NotImplementedError("Only kernels can call this.")


@inline
def entry(j: int, k: int) -> int:
    """Where `[j, k]` of a lower triangle is, with its rows laid end to end."""
    return (j * (j + 1) >> 1) + k


@inline
def is_due(records: Records, record: int) -> bool:
    return not records.redo or records.counts[record, RANK] == UNSETTLED


@inline
def enter(
    records: Records, record: int, n: int, is_complete: bool, batch: Batch, lane: int
) -> bool:
    """Give a fit its lane, and say if it is to be solved. One with too few rows is NaN at once."""
    is_wanted = is_complete and n >= records.min_rows
    if records.redo:
        is_wanted = records.counts[record, RANK] == UNSETTLED
        batch.known_rank[0, lane] = records.figures[record, LOSS]
    else:
        records.counts[record, N] = n
        if not is_wanted:
            records.counts[record, RANK] = 0
            for item in range(LOSS, records.figures.shape[1]):
                records.figures[record, item] = np.nan
    batch.wanted[0, lane] = is_wanted
    batch.record[lane] = record
    return is_wanted


@inline
def write(batch: Batch, lanes: int, records: Records) -> int:
    """Copy the answers of the first lanes to their records, and count those left unsettled."""
    unsettled = 0
    for lane in range(np.uintp(lanes)):
        if batch.wanted[0, lane]:
            record = np.uintp(batch.record[lane])
            records.counts[record, RANK] = batch.answer[COUNTS, lane]
            unsettled += batch.answer[COUNTS, lane] == UNSETTLED
            for item in range(np.uintp(LOSS), np.uintp(len(batch.answer))):
                records.figures[record, item] = batch.answer[item, lane]
    return unsettled
