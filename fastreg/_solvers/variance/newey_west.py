"""Newey-West covariances: rows in time order, which may be correlated with their neighbours.

With s the scores and L the number of lags, Bartlett's weights give

    scatter = sum over t and u of max(1 - abs(t - u) / (L + 1), 0) * outer(s[t], s[u])

Two rows lie together in `L + 1 - abs(t - u)` windows of L + 1 rows. So this is the sum of
`outer(m, m) / (L + 1)` over the sums m of all such windows, at a cost that does not grow with L.
"""

from typing import NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._data.convert import as_dense
from fastreg._kernels.jit.aligned import lane_zeros, round_up
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.levels import moving_sums
from fastreg._planning.costs import CACHED_VALUES
from fastreg._runtime import memory
from fastreg._runtime.threads import slices
from fastreg._solvers.problem import Problem
from fastreg._solvers.variance.scores import Scores
from fastreg._types import Array


class _Windows(NamedTuple):
    recent: Array  # the last L + 1 scores, in a ring
    seen: int  # scores so far
    total: Array  # of the recent ones
    products: Array  # summed over the windows that have ended

    def after(self, values: Array, residuals: Array, scores: Scores) -> "_Windows":
        """With the windows that end at each of these rows. It overwrites its own arrays."""
        rows = as_dense(values).scaled_rows(scores.model.centre, residuals)
        sums = _aligned(len(residuals), len(self.total))
        moving_sums(rows, self.recent, self.seen, self.total, sums)
        products = self.products + scores.whitened_gram(sums[:, : values.shape[1] + 1])
        return self._replace(seen=self.seen + len(sums), products=products)


def newey_west_scatter(problem: Problem, scores: Scores, lags: int) -> Array:
    p = problem.data.p
    width = round_up(p + 1, LANES)
    memory.require(2 * lags * width, "The scores of so many lags", "Use fewer lags.")
    start = _Windows(np.zeros((lags + 1, width)), 0, np.zeros(width), np.zeros((scores.size,) * 2))
    windows = problem.data.scan(_add_block, start, None, scores)
    for rows in slices(0, lags, _height(p)):  # the windows that run past the last row
        count = rows.stop - rows.start
        windows = windows.after(np.zeros((count, p)), np.zeros(count), scores)
    return np.asarray(windows.products / (lags + 1))


def _aligned(rows: int, width: int) -> Array:
    return lane_zeros((rows, width // LANES)).reshape(rows, width)


def _height(p: int) -> int:
    return max(4 * CACHED_VALUES // (p + LANES), 8 * p)


def _add_block(block: Block, windows: _Windows, scores: Scores) -> _Windows:
    X = block.X.for_taking_rows()
    residuals = scores.weighted_residuals(block)
    recent = _aligned(*windows.recent.shape)
    recent[:] = windows.recent
    windows = windows._replace(recent=recent, total=windows.total.copy())
    for rows in block.pieces(_height(X.p)):
        windows = windows.after(X.take_rows(rows).to_array(), residuals[rows], scores)
    return windows
