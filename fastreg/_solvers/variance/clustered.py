"""Cluster-robust covariances: rows may be correlated within a cluster, and not between two.

With s the sum of a cluster's scores, `scatter = sum(outer(s, s))`. For two-way clustering it is
that of the first way plus that of the second, less that of the cells which they have in common.
"""

from typing import NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._data.factors import Factors, pairs_of
from fastreg._planning.planner import clusters_per_pass
from fastreg._runtime.threads import slices
from fastreg._solvers.problem import Problem
from fastreg._solvers.variance.scores import Scores
from fastreg._types import Array, Range


class _Clusters(NamedTuple):
    codes: Array  # as `Matrix.group_sums` takes them
    count: int  # type: ignore[assignment]
    first_cell: int  # the clusters from here on are subtracted


def _with_cells(ways: Factors) -> _Clusters:
    codes = ways.stacked
    if len(ways.sizes) == 1:
        return _Clusters(codes, ways.total, ways.total)
    cells = pairs_of(ways, 0, 1)
    codes = np.vstack([codes, cells.of_rows + ways.total])
    return _Clusters(codes, ways.total + len(cells.indices), ways.total)


def clustered_scatter(problem: Problem, scores: Scores, ways: Factors) -> Array:
    clusters = _with_cells(ways)
    scatter = np.zeros((scores.size, scores.size))
    for some in slices(0, clusters.count, clusters_per_pass(problem.profile)):
        groups = some.start, some.stop
        sums = problem.data.total(_sums_by_cluster, scores, groups, by_row=clusters.codes.T)
        added = max(clusters.first_cell - some.start, 0)
        scatter += scores.whitened_gram(sums[:added])
        scatter -= scores.whitened_gram(sums[added:])
    return scatter


def _sums_by_cluster(block: Block, codes: Array, scores: Scores, groups: Range) -> Array:
    residuals = scores.weighted_residuals(block)
    return block.X.group_sums(np.ascontiguousarray(codes.T), groups, residuals, scores.model.centre)
