"""Solve a job's fits, each by the quickest means that proves its answer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastreg._api.many.alone import fit_alone
from fastreg._api.many.job import Job, Tally
from fastreg._api.many.workspace import record_length
from fastreg._kernels.jit.numbers import PLAIN, PRECISE
from fastreg._kernels.many.batch import COEF, INTERCEPT, LOSS, R2, RANK, UNSETTLED, N, Records
from fastreg._kernels.many.rows import Rows
from fastreg._planning import costs
from fastreg._planning.planner import plan_many
from fastreg._planning.routes import Route, describe
from fastreg._planning.tolerances import UNEVEN_WEIGHTS
from fastreg._runtime import memory, threads
from fastreg._runtime.progress import Progress
from fastreg._types import Array, Range


class Solved(NamedTuple):
    """The fields of `Fits` that have an item for each record, and some that describe the run."""

    per_fit: dict[str, Any]
    dropped: Array  # rows, of each series or in all
    route: str


@np.errstate(all="ignore")
def solve_all(job: Job) -> Solved:
    records = _new_records(job)
    plan = plan_many(job.data.layout.p, job.mean_rows, job.model.is_smooth)
    steps = list(plan.routes[:1])
    ungrouped = job.data.n - job.positions
    if ungrouped or steps == [Route.EACH_ALONE]:  # there are rows that no kernel will see
        job.data.require_valid(job.drop)
    if steps == [Route.EACH_ALONE]:
        records.counts[job.fitted, RANK] = UNSETTLED
        tally = Tally(job.count, job.count_dropped(), False)
    else:
        memory.require(2 * job.workspace(), "The sums of these fits", "Loop over fastreg.fit.")
        tally = _in_lanes(job, job.rows(), PLAIN, records)
    unsettled = tally.unsettled
    if unsettled and steps != [Route.EACH_ALONE]:
        steps.append(Route.LANES_PRECISE)
        unsettled = _precisely(job, records._replace(redo=True))
        steps += [Route.EACH_ALONE] * bool(unsettled)
    converged = records.counts[:, N] > 0
    if unsettled:
        _each_alone(job, records, converged)
    converged &= ~np.isnan(records.figures[:, LOSS])
    fields = _fields(job, records) | {"converged": converged}
    return Solved(fields, tally.dropped + ungrouped, describe(tuple(steps), plan.reason))


def _new_records(job: Job) -> Records:
    length = record_length(job.data.layout.p, job.model)
    way_out = "Pass some of the groups, problems or series at a time."
    memory.require(job.count * (length + 1), f"The result of {job.count:,} fits", way_out)
    figures = np.empty((job.count, length))
    counts = figures.view(np.int32)
    if not isinstance(job.fitted, slice):
        figures[:] = np.nan
        counts[:, : RANK + 1] = 0
    return Records(figures, counts, job.model.min_rows, False)


def _in_lanes(job: Job, rows: Rows, dtype: Any, records: Records, share: float = 1.0) -> Tally:
    """One run of the kernels, of which this share of the fits take part."""
    slowdown = 1 if dtype == PLAIN else costs.PRECISE_LANES
    seconds = job.seconds() * max(share * slowdown, 0.1)
    tallies = []
    with Progress("rows" if dtype == PLAIN else "rows, precisely", job.units) as progress:
        task = _with_length(job.task(rows, dtype, records))
        workspace = job.workspace() * dtype.itemsize / 8
        for length, tally in threads.each(task, job.units, seconds, workspace=workspace):
            if tally.is_invalid or (tally.dropped.any() and not job.drop):
                job.data.require_valid(job.drop)
            tallies.append(tally)
            progress.advance(length)
    unsettled, dropped, _ = zip(*tallies, strict=True)
    return Tally(sum(unsettled), np.sum(dropped, axis=0), False)


def _with_length(task: Callable[[Range], Tally]) -> Callable[[int, int], tuple[int, Tally]]:
    return lambda start, stop: (stop - start, task((start, stop)))


def _precisely(job: Job, records: Records) -> int:
    """Redo the unsettled fits in double-double, and count those that stay so.

    Uneven weights can hide the rows that tell two columns apart. As in `fit`, the rank is then
    judged with equal weights first, and the weighted fit must find the same.
    """
    due = np.flatnonzero(records.counts[:, RANK] == UNSETTLED)
    share = len(due) / job.count
    rows = job.rows()
    records.figures[due, LOSS] = np.nan  # until a record is settled, this item is its known rank
    if job.model.is_smooth and job.model.l2 == 0 and (rows.fade or _are_uneven(job.data.weights)):
        _in_lanes(job, rows._replace(equal_weights=True, fade=0.0), PRECISE, records, share)
        records.figures[due, LOSS] = records.counts[due, RANK]
        records.counts[due, RANK] = UNSETTLED
    return _in_lanes(job, rows, PRECISE, records, share).unsettled


def _are_uneven(weights: Array | None) -> bool:
    if weights is None:
        return False
    return bool(
        np.nanmax(weights) > UNEVEN_WEIGHTS * weights.min(where=weights > 0, initial=np.inf)
    )


def _each_alone(job: Job, records: Records, converged: Array) -> None:
    due = np.flatnonzero(records.counts[:, RANK] == UNSETTLED).tolist()
    with Progress("fits, one at a time", len(due)) as progress:
        for record in due:
            converged[record] = fit_alone(job, records, record)
            progress.advance()


def _fields(job: Job, records: Records) -> dict[str, Array | None]:
    figures = records.figures
    errors = COEF + job.data.layout.p
    return {
        "coef": figures[:, COEF:errors],
        "intercept": figures[:, INTERCEPT],
        "se": figures[:, errors + 1 :] if job.model.se else None,
        "intercept_se": figures[:, errors] if job.model.se else None,
        "loss": figures[:, LOSS],
        "r2": figures[:, R2],
        "n": records.counts[:, N],
        "rank": records.counts[:, RANK],
    }
