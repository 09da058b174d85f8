"""Exact solves on a working set, from its Gram matrix. `_kernels/active_set.py` has the method.

This is the usual inner solver. With s free columns, one that enters or leaves costs O(s²).
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels import active_set
from fastreg._kernels.active_set import ActiveSet, Limits
from fastreg._kernels.jit.aligned import aligned_zeros
from fastreg._kernels.linalg.cholesky import SPARE_ROWS
from fastreg._kernels.penalty import Penalty
from fastreg._types import Array

MAX_ITER = 100_000  # at each penalty, by default


class Batch(NamedTuple):
    """Some penalties for an inner solver, from the largest down."""

    l1: Array
    l2: Array
    limits: Limits
    reports: Array  # an `active_set.REPORT` for each, which the solver fills

    def on(self, rows: slice) -> "Batch":
        return Batch(self.l1[rows], self.l2[rows], self.limits, self.reports[rows])


class GramActiveSet:
    """The state of the kernel, which keeps its Cholesky factor as the working set grows."""

    def __init__(self, y_sd: float) -> None:
        self._y_sd = y_sd
        self._L = np.empty((0, 0))
        self._members = np.empty(0, np.intp)
        self._state = np.zeros(1, active_set.STATE)[0]
        self._state["lowest"] = np.inf

    def solve(
        self, gram: Array, xy: Array, sd: Array, weights: Penalty, coef: Array, batch: Batch
    ) -> Array:
        """A row of coefficients for each penalty reached. `coef` is the start, and moves along."""
        state = self.for_kernel(gram, xy, sd, coef)
        coefs = np.empty((len(batch.l1), len(coef)))
        done = 0
        while done < len(coefs):  # the kernel returns now and then, to let Ctrl-C through
            penalties = batch.l1[done:], batch.l2[done:]
            done += active_set.follow_path(
                state, weights, penalties, batch.limits, coefs[done:], batch.reports[done:]
            )
            if done and batch.reports["support"][done - 1] >= batch.limits.max_features:
                break
        return coefs[:done]

    def for_kernel(self, gram: Array, xy: Array, sd: Array, coef: Array) -> ActiveSet:
        size = len(coef)
        held = self._members[: self._state["count"]]
        if size + SPARE_ROWS > len(self._L):
            kept = self._L[: len(held), : len(held)]
            # Its room doubles, as the memory of rows that are never written costs nothing.
            room = max(len(gram), 2 * len(self._L))
            self._L = aligned_zeros(room + SPARE_ROWS, room, coef)
            self._L[: len(held), : len(held)] = kept
        self._members = np.empty(size, np.intp)
        self._members[: len(held)] = held
        is_member = np.zeros(size, bool)
        is_member[held] = True
        scratch = aligned_zeros(active_set.SCRATCH_ROWS + 1, size, coef)
        return ActiveSet(
            gram,
            xy,
            sd,
            self._y_sd,
            coef,
            correlation=scratch[active_set.SCRATCH_ROWS, :size],
            L=self._L,
            members=self._members,
            is_member=is_member,
            state=self._state,
            candidates=np.empty(size + 1, np.intp),
            scratch=scratch,
        )
