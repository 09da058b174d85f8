"""Solve a job's fits, each by the quickest means that proves its answer."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._api.many.alone import fit_alone
from fastreg._api.many.job import Job, Tally, counts_of
from fastreg._api.many.workspace import record_length
from fastreg._kernels.jit.numbers import PLAIN, PRECISE
from fastreg._kernels.many.batch import (
    COEF,
    COUNTS,
    DUE,
    INTERCEPT,
    LOSS,
    OF_RANK,
    R2,
    RANK,
    UNSETTLED,
    N,
    Records,
)
from fastreg._kernels.many.rows import Rows
from fastreg._planning import costs
from fastreg._planning.planner import plan_many
from fastreg._planning.routes import Route, describe
from fastreg._planning.tolerances import UNEVEN_WEIGHTS
from fastreg._runtime import memory, threads
from fastreg._runtime.progress import Progress
from fastreg._types import Array


class Solved(NamedTuple):
    per_fit: dict[str, Any]  # the fields of `Fits` that have an item for each record
    dropped: Array  # rows, of each series or in all
    route: str


@np.errstate(all="ignore")
def solve_all(job: Job) -> Solved:
    records = _new_records(job)
    plan = plan_many(job.data.layout.p, job.mean_rows, job.model.is_smooth)
    first, *fallbacks = plan.routes
    steps = [first]
    ungrouped = job.data.n - job.positions
    if ungrouped or not fallbacks:  # there are rows that no kernel will see
        job.data.require_valid(job.drop)
    if fallbacks and job.fits:
        memory.require(2 * job.workspace(), "The sums of these fits", "Loop over fastreg.fit.")
        dropped = _in_lanes(job, job.rows(), PLAIN, records)
    else:
        dropped = job.count_dropped()
        records.status[:] = DUE
    reason = plan.reason
    if fallbacks and (unsettled := np.count_nonzero(records.status)):
        _precisely(job, records._replace(redo=True))
        left = np.count_nonzero(records.status)
        steps += fallbacks[: 1 + bool(left)]
        reason += f"; {unsettled:,} needed the second stage, and {left:,} the third"
    warned = _each_alone(job, records) if Route.EACH_ALONE in steps else []
    fields = _fields(job, records, warned)
    return Solved(fields, dropped + ungrouped, describe(tuple(steps), reason))


def _new_records(job: Job) -> Records:
    length = record_length(job.data.layout.p, job.model)
    way_out = "Pass some of the groups, problems or series at a time."
    memory.require(job.count * (length + 1), f"The result of {job.count:,} fits", way_out)
    status = np.zeros(job.fits, np.int16)
    records = Records(np.empty((job.count, length)), status, job.model.min_rows, False)
    if job.fits < job.count:
        records.figures[:] = np.nan
        records.figures[:, COUNTS] = 0
    return records


def _in_lanes(job: Job, rows: Rows, dtype: Any, records: Records) -> Array:
    """One run of the kernels. Return the count of dropped rows."""
    seconds = job.seconds()
    if records.redo:
        share = np.count_nonzero(records.status) / job.fits
        seconds *= max(share * costs.PRECISE_LANES, 0.05)
    solve = job.task(rows, dtype, records)

    def task(start: int, stop: int) -> tuple[int, Tally]:
        return stop - start, solve((start, stop))

    dropped = []
    workspace = job.workspace() * dtype.itemsize / 8
    with Progress("rows, precisely" if records.redo else "rows", job.units) as progress:
        for units, tally in threads.each(task, job.units, seconds, workspace=workspace):
            if not records.redo and (tally.is_invalid or (tally.dropped.any() and not job.drop)):
                job.data.require_valid(job.drop)
            dropped.append(tally.dropped)
            progress.advance(units)
    return np.asarray(np.sum(dropped, axis=0))


def _precisely(job: Job, records: Records) -> None:
    """Redo the fits that are due in double-double.

    Uneven weights can hide the rows that tell two columns apart. As in `fit`, the rank is then
    judged with equal weights first, and the weighted fit must find the same.
    """
    rows = job.rows()
    if job.model.is_smooth and job.model.l2 == 0 and (rows.fade or _are_uneven(job.data.weights)):
        due = np.flatnonzero(records.status)
        _in_lanes(job, rows._replace(equal_weights=True, fade=0.0), PRECISE, records)
        rank = counts_of(records)[job.record_of(due), RANK]
        impossible = job.data.layout.p + 1
        records.status[due] = OF_RANK + np.where(rank == UNSETTLED, impossible, rank)
    _in_lanes(job, rows, PRECISE, records)


def _are_uneven(weights: Array | None) -> bool:
    if weights is None:
        return False
    return bool(
        np.nanmax(weights) > UNEVEN_WEIGHTS * weights.min(where=weights > 0, initial=np.inf)
    )


def _each_alone(job: Job, records: Records) -> list[int]:
    """Return the records of the fits that gave a warning."""
    due = np.flatnonzero(records.status)
    warned = []
    with Progress("fits, one at a time", len(due)) as progress:
        for fit, record in zip(due.tolist(), job.record_of(due).tolist(), strict=True):
            if not fit_alone(job, records, fit, record):
                warned.append(record)
            progress.advance()
    return warned


def _fields(job: Job, records: Records, warned: list[int]) -> dict[str, Any]:
    converged = np.ones(job.count, bool)
    converged[warned] = False
    figures = records.figures
    errors = COEF + job.data.layout.p
    return {
        "coef": figures[:, COEF:errors],
        "intercept": figures[:, INTERCEPT],
        "se": figures[:, errors + 1 :] if job.model.se else None,
        "intercept_se": figures[:, errors] if job.model.se else None,
        "loss": figures[:, LOSS],
        "r2": figures[:, R2],
        "n": counts_of(records)[:, N],
        "rank": counts_of(records)[:, RANK],
        "converged": converged,
    }
