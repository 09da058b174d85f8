"""Absorb fixed effects at the front: take from X and y their fit on the effects' dummies.

By the Frisch-Waugh-Lovell theorem, a fit on what is left, the *within* data, has the coefficients
and residuals of a fit on X and the dummies together. Each round sums the within data by level,
solves for the effects that are still in them, and subtracts those. One round is usually enough.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._data.convert import as_dense, as_matrix, as_weights, real_array
from fastreg._data.factors import Factors
from fastreg._data.kinds import is_dask, is_mapped
from fastreg._data.on_disk import LazyRows, in_chunks
from fastreg._data.source import Source
from fastreg._data.statistics import Statistics
from fastreg._inputs.rows import Rows
from fastreg._kernels.effects import subtract_effects
from fastreg._kernels.rank import arithmetic_noise
from fastreg._planning import costs
from fastreg._planning.tolerances import INHERITED_ROUNDING, TEN_DIGITS
from fastreg._runtime import memory, threads
from fastreg._solvers.effects.level_system import LevelSystem
from fastreg._types import Array, frozen, reciprocal

MOST_ROUNDS = 8


class Within(NamedTuple):
    data: Source
    before: Statistics  # of X and y as they were
    converged: bool


def absorbed(rows: Rows, factors: Factors) -> Within:
    factors = factors.largest_first()
    data = rows.source()
    before = data.statistics()
    p = data.p
    size = np.sqrt(np.maximum(before.variance, 0))
    noise: Any = arithmetic_noise(size, before.mean, p)  # type: ignore[arg-type]
    whole = np.hypot(size, before.mean)
    noise[:p] += rows.rounding / 2 * whole[:p]  # the most that storing a value can have moved it
    system = LevelSystem(
        factors, frozen(data.row_weights() if rows.weights is not None else np.empty(0))
    )
    columns = _Columns(rows, factors)
    centre = before.mean
    spread = size
    for _ in range(MOST_ROUNDS):
        sums = data.total(_sums_by_level, factors.total, centre, by_row=factors.stacked.T)
        found = system.solve(sums * reciprocal(size, size > noise))
        effects = found.values * size
        effects[factors.spans[0]] += centre
        data = columns.less(effects)
        error = found.error * size
        size = _root_mean_squares(data)
        is_absorbed = size <= noise
        if converged := bool(np.all(is_absorbed | (error <= TEN_DIGITS * size))):
            break
        centre = np.zeros(p + 1)
    if np.any(is_absorbed & (size > 0)):
        data = columns.cleared(is_absorbed)
    # What is left of a column still carries the rounding of the whole.
    inherited = rows.rounding * whole[:p] + INHERITED_ROUNDING / 2 * spread[:p]
    data.rounding = inherited * reciprocal(size[:p], ~is_absorbed[:p])
    return Within(data, before, converged)


def _sums_by_level(block: Block, codes: Array, count: int, centre: Array) -> Array:
    codes = np.ascontiguousarray(codes.T)
    of_X, of_y = (
        matrix.group_sums(codes, (0, count), block.weights, own)[:, :-1]
        for matrix, own in ((block.X, centre[:-1]), (block.Y, centre[-1:]))
    )
    return np.hstack([of_X, of_y])


def _root_mean_squares(data: Source) -> Array:
    """The pass for the Gram matrix, which the fit needs anyway."""
    statistics = data.statistics(gram=True)
    return np.asarray(np.sqrt(np.maximum(statistics.variance, 0) + statistics.mean**2))


class _Columns:
    """X and y, less the effects so far. X is held if it is small, and else made as it is read."""

    def __init__(self, rows: Rows, factors: Factors) -> None:
        self._rows = rows
        self._codes = frozen(factors.stacked)
        self._X = rows.X if rows.layout.p else np.zeros((rows.X.shape[0], 1))
        self._y = real_array(rows.y, "y").reshape(-1, 1)
        self._weights = None if rows.weights is None else as_weights(rows.weights)
        n, p = self._X.shape
        is_dense = isinstance(self._X, np.ndarray) and not is_mapped(self._X)
        self._is_held = n * p <= memory.SCRATCH or (is_dense and memory.fits(2 * n * p))
        self._X = _sliceable(self._X)

    def less(self, effects: Array) -> Source:
        X = self._X
        of_X = np.ascontiguousarray(effects[:, :-1])
        self._y = _less(self._y, self._codes, np.ascontiguousarray(effects[:, -1:]))
        self._replace(lambda piece: _less(X[piece], self._codes[:, piece], of_X))
        return self._source()

    def cleared(self, is_absorbed: Array) -> Source:
        """With zeros in the columns that are only rounding."""
        X = self._X
        self._y = self._y * ~is_absorbed[-1]
        self._replace(lambda piece: X[piece] * ~is_absorbed[:-1])
        return self._source()

    def _replace(self, read: Any) -> None:
        n, p = self._X.shape
        if self._is_held:
            self._X = read(slice(0, n))
        else:
            rows = getattr(self._X, "chunk_rows", n)
            is_sparse = getattr(self._X, "sparse", True)
            most = max(memory.CHUNK_VALUES // p, 1) if is_sparse else rows
            self._X = LazyRows(read, (n, p), np.dtype(float), min(rows, most))

    def _source(self) -> Source:
        layout = replace(self._rows.layout, p=self._X.shape[1])
        return Rows(self._X, self._y[:, 0], self._weights, self._rows.rounding, layout).source()


def _sliceable(X: Any) -> Any:
    """Something whose slices of rows are cheap."""
    if is_dask(X):
        return LazyRows(lambda piece: X[piece].compute(), X.shape, X.dtype, max(X.chunks[0]))
    if isinstance(X, LazyRows) or is_mapped(X):
        return in_chunks(X)
    if isinstance(X, np.ndarray):
        return X
    matrix = as_matrix(X).for_taking_rows()
    return LazyRows(
        lambda piece: matrix.take_rows(piece).to_array(), X.shape, float, X.shape[0], True
    )


def _less(values: Any, codes: Array, effects: Array) -> Array:
    X = as_dense(values)
    codes = frozen(np.ascontiguousarray(codes))
    out = np.empty((X.p, X.n))
    threads.run(
        lambda *rows: subtract_effects(X.values, X.by_rows, codes, effects, rows, out),
        X.n,
        costs.COPY_PASSES * X.pass_seconds + costs.SPARSE_ENTRY * codes.size,
    )
    return out.T
