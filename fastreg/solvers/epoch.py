"""One block's part in a mini-batch epoch: which rows, in what order, at what step."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._types import NONE, Array, frozen
from ..data import threads
from ..data.block import Block, Matrix
from ..data.dense import READ
from ..data.sparse import Sparse
from ..kernels import epoch as kernels
from ..kernels.penalty import Penalty

# The step shrinks towards the end of a long epoch, to let its noise settle: {until: factor}.
FADING = {0.6: 1.0, 0.8: 0.35, 1.0: 0.08}


@dataclass
class Epoch:
    """All that a block needs to take its part in an epoch."""

    penalty: Penalty
    steps: kernels.Steps
    centre: Array
    batch_size: int
    kernel: str  # by name, as a pickled kernel would lose its cache
    mean_weight: float
    target: int | None  # None with an anchor
    scale: Array = field(default_factory=lambda: np.empty(0))  # of columns, to find heavy rows
    heavy: float = np.inf
    plan: tuple[Array, Array] | None = None  # kept between epochs if the data are resident
    keeps_plan: bool = False


State = tuple[Array, np.random.Generator | None]


def _plan(block: Block, X: Matrix, epoch: Epoch) -> tuple[Array, Array]:
    """The rows to visit, and each row's weight at a visit."""
    weights = block.weights / epoch.mean_weight
    if epoch.heavy == np.inf:
        return np.flatnonzero(weights) if len(weights) else np.arange(X.n), frozen(weights)
    weights = weights if len(weights) else np.ones(X.n)
    curvature = weights * X.row_norms(epoch.centre, epoch.scale)
    if len(block.weights) == 0 and curvature.max() <= epoch.heavy:
        return np.arange(X.n), NONE
    visits = np.maximum(np.ceil(curvature / epoch.heavy), weights > 0).astype(np.intp)
    stretch = visits.sum() / max(np.count_nonzero(visits), 1)
    return np.repeat(np.arange(X.n), visits), frozen(weights * stretch / np.maximum(visits, 1))


def visit_block(block: Block, state: State, epoch: Epoch) -> State:
    (start, rng), centred = state, epoch.centre.any()
    X = (block.X.raw if isinstance(block.X, Sparse) and not centred else block.X).row_major
    order, weights = plan = epoch.plan or _plan(block, X, epoch)
    if epoch.keeps_plan:
        epoch.plan = plan
    if rng is not None:
        order = kernels.shuffled(order, rng.random(len(order)))
    y, storage = NONE if epoch.target is None else block.y(epoch.target), X.storage(epoch.centre)
    visits = kernels.Visits(
        storage,
        X.leftover(epoch.centre) if centred else np.empty(0),
        y,
        weights,
        order,
        epoch.batch_size,
        2 + min(512 * X.n // (X.stored + 1), 12),
    )
    # With steps to spare, each thread takes a share of the rows, and their points are averaged.
    shares = min(threads.for_workspaces(4 * X.p), int(len(order) / (50 * epoch.heavy)) or 1)
    orders, points = np.array_split(order, shares), np.tile(start, (shares, 1))
    row_seconds = (
        4 * X.pass_seconds / X.n + READ * X.p * (epoch.kernel == "epoch") / epoch.batch_size
    )
    for part, factor in _stages(len(orders[0]), epoch, row_seconds):
        steps = epoch.steps._replace(size=factor * epoch.steps.size)

        def advance(
            first: int, last: int, part: slice = part, steps: kernels.Steps = steps
        ) -> None:
            for at in range(first, last):
                getattr(kernels, epoch.kernel)(
                    visits._replace(order=orders[at][part]), steps, epoch.penalty, points[at]
                )

        threads.run(advance, shares, shares * (part.stop - part.start) * row_seconds, multiple=1)
    return np.clip(
        points.mean(axis=0),
        np.append(epoch.penalty.low, -np.inf),
        np.append(epoch.penalty.high, np.inf),
    ), rng


def _stages(count: int, epoch: Epoch, row_seconds: float) -> Iterator[tuple[slice, float]]:
    """Runs of whole batches, short enough for Ctrl-C, each with its factor on the step."""
    batches = -(-count // epoch.batch_size)
    longest = epoch.batch_size * max(int(threads.SLICE / row_seconds / epoch.batch_size), 1)
    fading, start = FADING if epoch.target is None and batches > 100 else {1.0: 1.0}, 0
    for until, factor in fading.items():
        stop = epoch.batch_size * round(until * batches)
        yield from ((part, factor) for part in threads.slices(start, stop, longest))
        start = stop
