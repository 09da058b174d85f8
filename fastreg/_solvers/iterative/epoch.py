"""One block's part in a mini-batch epoch: which rows it visits, in what order, at what step.

A step that is safe for the row of greatest curvature would be needlessly short for the others. So a
*heavy* row is split: it is visited several times, each with a share of its weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._data.evaluation import Point
from fastreg._data.likelihood import Likelihood
from fastreg._kernels import minibatch as kernels
from fastreg._kernels.penalty import Penalty
from fastreg._kernels.response import Target
from fastreg._planning import costs
from fastreg._planning.routes import Route
from fastreg._runtime import threads
from fastreg._types import NONE, Array, frozen

# The step shrinks towards the end of a long epoch, to let its noise settle: {until: factor}.
FADING = {0.6: 1.0, 0.8: 0.35, 1.0: 0.08}
LONG_EPOCH = 100  # batches
VISITS_TO_SPARE = 50  # for each unit of a row's curvature, that a thread needs to make progress

_KERNELS = {
    Route.SVRG: kernels.epoch,
    Route.MINIBATCH: kernels.epoch,
    Route.LAZY_SVRG: kernels.lazy_epoch,
    Route.LAZY_MINIBATCH: kernels.lazy_epoch,
    Route.SHRINKING_MINIBATCH: kernels.shrinking_epoch,
}


class Schedule(NamedTuple):
    rows: Array  # to visit, with a heavy row as often as it is split
    weights: Array  # of each row at a visit; empty for one


@dataclass
class Epoch:
    """All that a block needs to take its part in an epoch."""

    route: Route  # names the kernel, as a pickled kernel would lose its cache
    penalty: Penalty
    steps: kernels.Steps
    centre: Array
    batch_size: int
    mean_weight: float
    target: int | None  # None with an anchor, which needs no y
    keeps_schedule: bool  # whether every epoch sees the same one block
    scale: Array = field(
        default_factory=lambda: np.empty(0)
    )  # of the columns, in a row's curvature
    heavy: float = np.inf  # the curvature above which a row is split
    schedule: Schedule | None = None
    likelihood: Likelihood | None = None  # None for squared error


class EpochState(NamedTuple):
    """What passes from block to block."""

    point: Point
    rng: np.random.Generator | None  # None keeps the rows in order


def visit_block(block: Block, state: EpochState, epoch: Epoch) -> EpochState:
    X = block.X
    rows, weights = schedule = epoch.schedule or _schedule(block, epoch)
    if epoch.keeps_schedule:
        epoch.schedule = schedule
    if state.rng is not None:
        rows = kernels.shuffled(rows, state.rng.random(len(rows)))
    y: Target = NONE if epoch.target is None else block.y(epoch.target)
    if epoch.likelihood:
        y = epoch.likelihood.response(block)
    ahead = 2 + min(512 * X.n // (X.stored + 1), 12)  # visits; about 4 kB of rows
    visits = kernels.Visits(*X.by_row(epoch.centre), y, weights, rows, epoch.batch_size, ahead)
    # With steps to spare, each thread takes a share of the rows, and their points are averaged.
    shares = min(
        threads.for_workspaces(4 * X.p), int(len(rows) / (VISITS_TO_SPARE * epoch.heavy)) or 1
    )
    orders = np.array_split(rows, shares)
    points = np.array([state.point.packed] * shares)
    kernel = _KERNELS[epoch.route]
    updates = costs.READ * X.p / epoch.batch_size if kernel is kernels.epoch else 0.0
    row_seconds = costs.EPOCH_PASSES * X.pass_seconds / X.n + updates

    def run_stage(part: slice, steps: kernels.Steps) -> None:
        def advance(first: int, last: int) -> None:
            for at in range(first, last):
                kernel(visits._replace(order=orders[at][part]), steps, epoch.penalty, points[at])

        threads.run(advance, shares, shares * (part.stop - part.start) * row_seconds, multiple=1)

    for part, factor in _stages(len(orders[0]), epoch, row_seconds):
        run_stage(part, epoch.steps._replace(size=factor * epoch.steps.size))
    mean = Point(points.mean(axis=0))
    np.clip(mean.coef, epoch.penalty.low, epoch.penalty.high, out=mean.coef)  # against rounding
    return EpochState(mean, state.rng)


def _schedule(block: Block, epoch: Epoch) -> Schedule:
    n = block.X.n
    weighted = len(block.weights) > 0
    if epoch.heavy == np.inf:
        rows = np.flatnonzero(block.weights) if weighted else np.arange(n)
        return Schedule(rows, frozen(block.weights / epoch.mean_weight))
    norms = block.X.row_norms(epoch.centre, epoch.scale)
    given = block.weights / epoch.mean_weight if weighted else None
    rows, weights = split_heavy_rows(norms, given, epoch.heavy)
    return Schedule(rows, NONE if weights is None else frozen(weights))


def split_heavy_rows(
    norms: Array, weights: Array | None, heavy: float
) -> tuple[Array, Array | None]:
    """The rows to visit, and each row's weight at a visit. Weights average one, or are None."""
    rows = np.arange(len(norms))
    if weights is None and norms.max() <= heavy:
        return rows, None
    weights = np.ones(len(rows)) if weights is None else weights
    visits = np.maximum(np.ceil(weights * norms / heavy), weights > 0).astype(np.intp)
    stretch = visits.sum() / max(np.count_nonzero(visits), 1)  # keeps the mean weight at one
    return np.repeat(rows, visits), weights * stretch / np.maximum(visits, 1)


def _stages(count: int, epoch: Epoch, row_seconds: float) -> Iterator[tuple[slice, float]]:
    """Runs of whole batches, short enough for Ctrl-C, each with its factor on the step."""
    batches = -(-count // epoch.batch_size)
    longest = epoch.batch_size * max(int(costs.TIME_SLICE / row_seconds / epoch.batch_size), 1)
    fading = FADING if epoch.target is None and batches > LONG_EPOCH else {1.0: 1.0}
    start = 0
    for until, factor in fading.items():
        stop = epoch.batch_size * round(until * batches)
        yield from ((part, factor) for part in threads.slices(start, stop, longest))
        start = stop
