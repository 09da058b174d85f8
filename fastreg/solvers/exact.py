"""Solve on a working set exactly, from its Gram matrix."""

import numpy as np

from .. import memory
from .._types import Array
from ..kernels import active_set
from ..kernels.active_set import SUPPORT
from ..kernels.cholesky import SPARE_ROWS
from ..kernels.penalty import Penalty


class Exact:
    """The state of the active-set kernel, which keeps its factor as columns are added."""

    def __init__(self, y_sd: float) -> None:
        self.y_sd, self.L, self.members = y_sd, np.empty((0, 0)), np.empty(0, np.intp)
        self.memo = np.zeros(4)
        self.memo[active_set.LOWEST] = np.inf

    def solve(
        self,
        gram: Array,
        xy: Array,
        sd: Array,
        penalty: Penalty,
        coef: Array,
        l1: Array,
        l2: Array,
        max_iter: int,
        max_features: int,
        reports: Array,
    ) -> Array:
        """A row of coefficients for each penalty reached. `coef` is the start, and moves along."""
        state = self._state(gram, xy, sd, penalty, coef)
        coefs = np.empty((len(l1), len(coef)))
        done = 0
        while done < len(l1) and not (done and reports[done - 1, SUPPORT] >= max_features):
            rest = slice(done, len(l1))
            done += active_set.follow(
                state,
                penalty,
                l1[rest],
                l2[rest],
                max_iter,
                max_features,
                coefs[rest],
                reports[rest],
            )
        self.members = state.members[: state.members[-1]]
        return coefs[:done]

    def _state(
        self, gram: Array, xy: Array, sd: Array, penalty: Penalty, coef: Array
    ) -> active_set.ActiveSet:
        size, held = len(coef), len(self.members)
        if size + SPARE_ROWS > len(self.L):
            kept, self.L = self.L[:held, :held], memory.aligned(len(gram) + SPARE_ROWS, len(gram))
            self.L[:held, :held] = kept
        members, is_member = np.empty(size + 1, np.intp), np.zeros(size, bool)
        members[:held], members[-1], is_member[self.members] = self.members, held, True
        rows = memory.aligned(active_set.ROWS + 1, size)
        return active_set.ActiveSet(
            gram,
            xy,
            sd,
            self.y_sd,
            coef,
            rows[-1, :size],
            self.L,
            members,
            is_member,
            self.memo,
            np.empty(size + 1, np.intp),
            rows,
        )
