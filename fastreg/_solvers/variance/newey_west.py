"""Newey-West covariances: rows in time order, which may be correlated with their neighbours.

With s the scores and L the number of lags, Bartlett's weights give

    scatter = sum over t and u of max(1 - abs(t - u) / (L + 1), 0) * outer(s[t], s[u])

Two rows lie together in `L + 1 - abs(t - u)` windows of L + 1 rows. So this is the sum of
`outer(m, m) / (L + 1)` over the sums m of all such windows, at a cost that does not grow with L.
"""

from typing import NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._planning.costs import CACHED_VALUES
from fastreg._runtime import memory
from fastreg._solvers.problem import Problem
from fastreg._solvers.variance.scores import Scores
from fastreg._types import Array


class _Windows(NamedTuple):
    recent: Array  # the last L + 1 scores, as columns
    products: Array  # summed over the windows that have ended

    def after(self, scores: Array) -> "_Windows":
        """With the windows that end at each of these."""
        width = self.recent.shape[1]
        both = np.concatenate([self.recent, scores], axis=1)
        totals = np.cumsum(both, axis=1)
        sums = totals[:, width:] - totals[:, :-width]
        return _Windows(both[:, -width:], self.products + sums @ sums.T)


def newey_west_scatter(problem: Problem, scores: Scores, lags: int) -> Array:
    memory.require(8 * lags * scores.size, "The scores of so many lags", "Use fewer lags.")
    before = np.zeros((scores.size, lags + 1))
    start = _Windows(before, np.zeros((scores.size, scores.size)))
    windows = problem.data.scan(_add_block, start, None, scores)
    return np.asarray(windows.after(before).products / (lags + 1))


def _add_block(block: Block, windows: _Windows, scores: Scores) -> _Windows:
    X = block.X.for_taking_rows()
    residuals = scores.weighted_residuals(block)
    for rows in block.pieces(max(CACHED_VALUES // scores.size, windows.recent.shape[1], 256)):
        Z = scores.whitened(X.take_rows(rows))
        Z *= residuals[rows]
        windows = windows.after(Z)
    return windows
