"""Add the columns that `row_space` sets apart to a solve of the dual system without them.

Let M be the inverse of that system, H those columns and w their penalty weights. By Woodbury's
formula, with b their coefficients,

    C = Hᵀ M H + diag(w)        b = C⁻¹ Hᵀ M y        dual = M (y - H b)

C is small, and the columns' units only scale it. With h columns this costs h solves and n h².
"""

import numpy as np

from fastreg._planning.tolerances import EPS, ESTIMATE_MARGIN, GRAM_ERROR, TEN_DIGITS, TINY
from fastreg._solvers.direct.row_space import Duals, RowSpace
from fastreg._types import Array, filled


class Woodbury:
    """For a stack of systems. The rows may be in any orthonormal basis that all arguments share."""

    def __init__(self, space: RowSpace, columns: Array, solved: Array, of_m: Array) -> None:
        """`columns` is Hᵀ. For each system, `solved` holds `Hᵀ M` and `of_m` M's condition."""
        self.whitened = solved  # W, such that the whole inverse is `M - Wᵀ W`
        self.condition = filled(len(solved), 1.0)  # of each C, at unit diagonal
        self.is_sound = filled(len(solved), True, bool)
        if len(columns) == 0:
            return
        C = solved @ columns.T + np.diag(space.apart_weights)
        scale = 1 / np.sqrt(np.maximum(np.einsum("ljj->lj", C), TINY))
        values, vectors = np.linalg.eigh(C * scale[:, None] * scale[:, :, None])
        values = np.maximum(values, GRAM_ERROR)
        self._root = vectors.transpose(0, 2, 1) * scale[:, None] / np.sqrt(values)[:, :, None]
        self.whitened = self._root @ solved
        self.condition = values[:, -1] / values[:, 0]
        noise = (space.noise(1.0).total / space.centred.sd)[space.apart].max()
        clear = values[:, 0] > (ESTIMATE_MARGIN * noise) ** 2
        # Refinement mends the duals, but not the rounding of b.
        error = EPS * (self.condition + of_m * np.sqrt(self.condition))
        self.is_sound = clear & (error < TEN_DIGITS)

    def coefficients(self, right: Array) -> Array:
        """`C⁻¹ @ right`, for the first system."""
        return np.asarray(self._root[0].T @ (self._root[0] @ right)) if len(right) else right

    def complete(self, right: Array, solved: Array) -> Duals:
        """The solutions for the rows of `right`, given `solved = right @ M`.

        Each row has a system of its own, unless there is only one system.
        """
        if self.whitened.shape[1] == 0:
            return Duals(solved, solved[:, :0])
        along = right[:, None] @ self.whitened.transpose(0, 2, 1)
        return Duals(solved - (along @ self.whitened)[:, 0], (along @ self._root)[:, 0])
