"""The normal equations of sparse columns of which many share no row, as one factor's dummies."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._data.convert import as_matrix
from fastreg._data.matrix import Matrix
from fastreg._data.mixed import Mixed
from fastreg._data.statistics import Statistics
from fastreg._runtime import memory
from fastreg._types import Array


class NormalBlocks(NamedTuple):
    """Weighted means of the products of columns that are not centred, in three blocks.

    The *other* columns are those that are not disjoint, followed by ones if there is an intercept.
    """

    disjoint: slice
    diagonal: Array  # of the disjoint columns with themselves
    border: Matrix  # of the others, as rows, with the disjoint ones
    core: Array  # the lower triangle of the others with each other


def normal_blocks(block: Block, statistics: Statistics, intercept: bool) -> NormalBlocks:
    X = block.X
    disjoint = X.disjoint_run
    if isinstance(X, Mixed) and not any(disjoint.start <= at < disjoint.stop for at in X.numeric):
        levels = disjoint.stop - disjoint.start
        if 0 < levels * (X.p - levels) <= max(memory.SCRATCH, X.stored):
            return _from_codes(X, block, statistics.mean[: X.p] * intercept, intercept)
    columns = X.as_sparse().stored_by_columns(intercept)
    return _from_sparse(columns, disjoint, block.row_weights() / statistics.weight, intercept)


def _from_codes(X: Mixed, block: Block, mean: Array, intercept: bool) -> NormalBlocks:
    """With a dense border. Beside an intercept, the numbers may be taken about their means."""
    disjoint = X.disjoint_run
    factor = X.spans.index(disjoint)
    others = X.without_factor(factor)
    shift = np.zeros(others.p)
    shift[others.numeric] = mean[X.numeric]
    own = others.statistics(block.Y, block.weights, gram=True)
    left = np.append(own.mean_less(shift), 1.0)
    core = np.outer(left, left)
    core[:-1, :-1] += own.gram
    levels = disjoint.start, disjoint.stop
    sums = (
        others.group_sums(X.codes[factor : factor + 1], levels, block.weights, shift) / own.weight
    )
    size = others.p + intercept
    return NormalBlocks(disjoint, sums[:, -1], as_matrix(sums.T[:size]), core[:size, :size].copy())


def _from_sparse(csc: Any, disjoint: slice, shares: Array, intercept: bool) -> NormalBlocks:
    """`shares` holds each row's share of the weight."""
    import scipy.sparse as sp

    n = len(shares)
    own = csc[:, disjoint].astype(float, copy=False)
    ones = sp.csc_array(np.ones((n, int(intercept))))
    others = sp.hstack([csc[:, : disjoint.start], csc[:, disjoint.stop :], ones], "csc", float).T
    weighted = sp.csc_array((own.data * shares[own.indices], own.indices, own.indptr), own.shape)
    diagonal = np.bincount(own.tocoo().coords[1], own.data * weighted.data, own.shape[1])
    border = as_matrix((weighted.T @ others.T).T)
    return NormalBlocks(disjoint, diagonal, border, as_matrix(others).row_gram(np.zeros(n), shares))
