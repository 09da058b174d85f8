"""A sparse factor of a positive definite matrix, whose cost is known before it is made.

Without pivoting, a row of the factor fills in only from its first value to the diagonal. Those
stretches are the *envelope*. The reverse Cuthill-McKee order makes it narrow for a long thin graph.
"""

from typing import Any

import numpy as np

from fastreg._planning import costs
from fastreg._runtime import memory
from fastreg._types import Array, Operator


class Envelope:
    def __init__(self, matrix: Any) -> None:
        """`matrix` is SciPy's, with a full diagonal."""
        matrix = matrix.tocsr()
        self._order = _narrow_order(matrix)
        self._matrix = matrix[self._order][:, self._order]
        rows, columns = self._matrix.tocoo().coords
        widths = np.zeros(len(self._order))
        np.maximum.at(widths, rows, (rows - columns).astype(float))
        # Eliminating a column updates each pair of the later rows whose envelope reaches it.
        starts = np.arange(len(widths)) - widths.astype(np.intp)
        heights = np.cumsum(np.bincount(starts, minlength=len(widths)) - 1.0)
        fits = memory.fits(costs.QR_COPIES * widths.sum())
        self.seconds = costs.SPARSE_ENTRY * float(heights @ heights) if fits else np.inf

    def factor(self) -> Operator:
        """What solves for each column of a matrix."""
        from scipy.sparse.linalg import splu

        options = {"SymmetricMode": True}
        factor = splu(self._matrix.tocsc(), "NATURAL", diag_pivot_thresh=0, options=options)
        back = np.argsort(self._order)
        return lambda right: factor.solve(right[self._order])[back]


def _narrow_order(matrix: Any) -> Array:
    """A level that meets many others, as a year does, would bring them all close. It goes last."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    neighbours = matrix.count_nonzero(axis=1)
    is_hub = neighbours > costs.HUB * np.median(neighbours)
    others = np.flatnonzero(~is_hub)
    order = reverse_cuthill_mckee(matrix[others][:, others], symmetric_mode=True)
    return np.concatenate([others[order], np.flatnonzero(is_hub)])
