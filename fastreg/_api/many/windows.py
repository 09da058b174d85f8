"""The job of `rolling`: the workspace and the tree that its kernel needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastreg._api.many import workspace
from fastreg._api.many.job import Job, Member, Tally, counts_of
from fastreg._kernels.jit.numbers import PLAIN
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.many.batch import N, Records
from fastreg._kernels.many.centring import is_weighted
from fastreg._kernels.many.rows import Rows, half_lives
from fastreg._kernels.many.tree import BLOCK, Tree, fill_leaves, join_leaves
from fastreg._kernels.many.windows import (
    MOST_CARRIED,
    Windows,
    WindowSpace,
    fit_windows,
    window_start,
)
from fastreg._planning import costs
from fastreg._runtime import memory, threads
from fastreg._types import Array, Range

FORGOTTEN = 500  # half-lives, after which a row's squares would be out of the range of `fit`


@dataclass(frozen=True)
class EachWindow(Job):
    windows: Windows
    fade: float  # as in `Rows`
    clock: Array

    @property
    def count(self) -> int:
        return self.data.problems * self.data.n

    @property
    def fits(self) -> int:
        return self.units

    def record_of(self, fits: Array) -> Array:
        series, positions = np.divmod(fits, self.positions)
        rows = self.groups.order[positions] if len(self.groups.order) else positions
        return np.asarray(series * self.data.n + rows)

    @property
    def mean_rows(self) -> float:
        return self.windows.length

    def rows(self) -> Rows:
        return super().rows()._replace(fade=self.fade, clock=self.clock)

    def seconds(self) -> float:
        p = self.data.layout.p
        of_sums = 4 * costs.row_in_lanes(p)  # a row enters and leaves, each with a running sum
        return self.units * (of_sums + costs.fit_in_lanes(p, self.model.is_smooth))

    @property
    def _vectors(self) -> int:
        """Of the rows that leave in a run: as many as keep their suffix sums in cache."""
        in_cache = costs.CACHED_VALUES // workspace.values_of_a_batch(self.data.layout.p)
        return int(np.clip(in_cache, 4, BLOCK // LANES))

    def workspace(self) -> float:
        p = self.data.layout.p
        return (self._vectors + 5) * workspace.values_of_a_batch(p) + 6 * BLOCK * p

    def task(self, rows: Rows, dtype: Any, records: Records) -> Callable[[Range], Tally]:
        p = self.data.layout.p
        tree = self._tree(rows, dtype, self._needs_tree(rows, records))

        def solve(units: Range) -> Tally:
            space = WindowSpace(
                workspace.new_panel(p, BLOCK, is_weighted(rows), dtype),
                workspace.new_panel(p, BLOCK, is_weighted(rows), dtype),
                workspace.new_sums(p, dtype),
                workspace.lines(1, BLOCK),
                workspace.sums_of_a_batch(p, dtype, self._vectors + 1),
                workspace.sums_of_a_batch(p, dtype),
                workspace.sums_of_a_batch(p, dtype),
                workspace.new_batch(p, self.model),
                np.zeros(self.data.problems, np.intp),
            )
            method = workspace.new_method(self.model, self.data.rounding, dtype)
            fit_windows(rows, self.windows, tree, units, method, space, records)
            return Tally(space.dropped, bool(space.entering.is_invalid[0]))

        return solve

    def _needs_tree(self, rows: Rows, records: Records) -> bool:
        """Whether reading the rows of each run again would cost more. A redo may have few runs."""
        windows = self.windows
        if windows.length <= costs.TREE_FROM:
            return False
        if records.redo:
            due = self.record_of(np.flatnonzero(records.status))
            return bool(counts_of(records)[due, N].sum() > self.units)
        is_expanding = len(windows.starts) == 0 and windows.length == np.diff(windows.bounds).max()
        return not (is_expanding and rows.fade == 0 and windows.length <= MOST_CARRIED)

    def _tree(self, rows: Rows, dtype: Any, is_needed: bool) -> Tree:
        p = self.data.layout.p
        leaves = self.positions // BLOCK * is_needed
        nodes = self.data.problems, 2 * leaves
        square = workspace.new_sums(p, dtype).products
        way_out = "Pass some of the groups or series at a time."
        memory.require(np.prod(nodes) * square.nbytes / 8, "The sums of long windows", way_out)
        tree = Tree(
            np.zeros((*nodes, p + 2)),
            np.zeros((*nodes, *square.shape), dtype),
            np.zeros(nodes, np.intp),
            np.full(nodes, -1, np.intp),
        )

        def fill(start: int, stop: int) -> None:
            panel = workspace.new_panel(p, BLOCK, is_weighted(rows), dtype)
            fill_leaves(rows, self.model.intercept, (start, stop), tree, panel)

        if leaves:
            slowdown = 1 if dtype == PLAIN else costs.PRECISE_LANES
            seconds = self.units * costs.row_in_lanes(p) * slowdown
            threads.run(fill, self.data.problems * leaves, seconds)
            threads.run(lambda *span: join_leaves(rows, span, tree), nodes[0], seconds / 8)
        return tree

    def member(self, fit: int) -> Member:
        series, position = divmod(fit, self.positions)
        bounds = self.groups.bounds
        group_start = bounds[np.searchsorted(bounds, position, "right") - 1]
        start = int(window_start(self.windows, group_start, position))
        is_complete = position + 1 - start >= self.windows.least_length
        rows = self.groups.rows(slice(start, position + 1))
        return Member(series, rows, partial(self._fading, start), is_complete)

    def _fading(self, start: int, usable: Array) -> Array:
        """Decay as of a window's last usable row, so that a long gap does not underflow it."""
        positions: Any = start + np.arange(len(usable))
        age = half_lives(self.rows(), positions, positions[usable][-1])
        return np.where(age < FORGOTTEN, np.exp2(-np.maximum(age, 0.0)), 0.0)
