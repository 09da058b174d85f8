"""The normal equations of sparse columns of which many share no row, as one factor's dummies."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._data.convert import as_matrix
from fastreg._data.matrix import Matrix
from fastreg._types import Array


class NormalBlocks(NamedTuple):
    """Weighted means of the products of columns that are not centred, in three blocks.

    The *other* columns are those that are not disjoint, followed by ones if there is an intercept.
    """

    disjoint: slice
    diagonal: Array  # of the disjoint columns with themselves
    border: Matrix  # of the others, as rows, with the disjoint ones
    core: Array  # the lower triangle of the others with each other


def normal_blocks(csc: Any, disjoint: slice, shares: Array, intercept: bool) -> NormalBlocks:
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
