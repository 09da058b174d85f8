"""Allocate what the kernels of `_kernels/many` work in. Each thread has its own."""

from typing import Any

import numpy as np

from fastreg._api.many.job import Model
from fastreg._api.small.problem import PLAIN_COLUMNS
from fastreg._kernels.jit.aligned import aligned_zeros, lane_zeros, round_up
from fastreg._kernels.jit.numbers import PLAIN
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.jit.tile import TILE
from fastreg._kernels.many.batch import COEF, Batch, entry
from fastreg._kernels.many.dependence import NullSpace
from fastreg._kernels.many.factor import Factor, Noise
from fastreg._kernels.many.lasso import Lasso
from fastreg._kernels.many.least_squares import LeastSquares
from fastreg._kernels.many.rows import Panel
from fastreg._kernels.many.sandwich import Sandwich
from fastreg._kernels.many.sums import Sums
from fastreg._kernels.rank import noise_of_spread
from fastreg._kernels.small import lasso, moments, workspace
from fastreg._planning import tolerances
from fastreg._planning.tolerances import EPS, ESTIMATE_MARGIN
from fastreg._solvers.variance.sandwich import LEVERAGE_POWER
from fastreg._types import Array


def record_length(p: int, model: Model) -> int:
    return COEF + p + (p + 1) * model.se


def values_of_a_batch(p: int) -> int:
    """The float64 values of one batch's sums. Its factor takes as many."""
    return LANES * (entry(p + 2, 0) + 1)


def lanes(*shape: int, dtype: Any = PLAIN) -> Array:
    return lane_zeros(shape, dtype)


def lines(count: int, length: int, dtype: Any = PLAIN) -> Array:
    return aligned_zeros(count, length, np.empty(0, dtype))


def sums_of_a_batch(p: int, dtype: Any, *shape: int) -> Array:
    return lanes(*shape, entry(p + 2, 0) + 1, dtype=dtype)


def new_panel(p: int, block: int, weighted: bool, dtype: Any, room: int = 0) -> Panel:
    """For a block of rows, or `room` if that is more.

    To spare the cache, float64 values are centred in place, and without weights WZ is Z itself.
    """
    length = max(block, room)
    Z = lines(round_up(p + 2, TILE), length, dtype)
    WZ = lines(len(Z), length, dtype) if weighted else Z
    values = Z[: p + 2] if dtype == PLAIN else lines(p + 2, length)
    return Panel(values, lines(1, length), Z, WZ, np.zeros(1, bool), block)


def new_sums(p: int, dtype: Any) -> Sums:
    lines = round_up(p + 2, TILE)
    return Sums(np.zeros(p + 2), np.zeros((lines, lines), dtype))


def new_batch(p: int, model: Model) -> Batch:
    answer = lanes(record_length(p, model))
    fit, record = np.zeros((2, LANES), np.intp)
    return Batch(lanes(p + 2), lanes(1), lanes(1), answer, fit, record)


def new_method(model: Model, rounding: Array, dtype: Any) -> LeastSquares | Lasso:
    p = len(rounding)
    legible = tolerances.LEGIBLE_IN_LANES if dtype == PLAIN else 0.0
    if not model.is_smooth and p:
        return _new_lasso(model, p, legible, dtype)
    null = NullSpace(lanes(entry(p + 1, 0), dtype=dtype), lanes(p + 1), lanes(p + 1), lanes(p + 1))
    coef = lanes(p + 1, dtype=dtype)
    noise = _noise(rounding, dtype)
    return LeastSquares(
        model.l2, model.intercept, noise, legible, _new_factor(p, dtype), null, coef
    )


def _noise(rounding: Array, dtype: Any) -> Noise:
    """A bound on `rank.total_noise` that is linear in a column's spread and its level."""
    p = len(rounding)
    of_level = EPS + tolerances.STORED_ROUNDINGS * np.append(0.0, rounding)
    of_spread = of_level + noise_of_spread(p) + tolerances.INHERITED_ROUNDING * np.sqrt(p)
    of_sums = tolerances.NOISE_OF_LANES * (1.0 if dtype == PLAIN else np.sqrt(EPS))
    return Noise(float(of_sums), ESTIMATE_MARGIN * np.column_stack([of_spread, of_level]))


def _new_factor(p: int, dtype: Any) -> Factor:
    L = lanes(entry(p + 2, 0), dtype=dtype)
    return Factor(L, lanes(p + 1, dtype=dtype), lanes(p + 1, dtype=dtype), lanes(3 * (p + 1)))


def _new_lasso(model: Model, p: int, legible: float, dtype: Any) -> Lasso:
    figures = np.zeros((lasso.FIGURES, 1))
    figures[lasso.L1] = model.l1
    figures[lasso.L2] = model.l2
    columns = PLAIN_COLUMNS.repeat(p, axis=1)
    if model.bounds:
        columns[moments.LOWER_BOUND :] = model.bounds
    work = np.zeros(workspace.shape(p))
    covariances = lanes(entry(p + 2, 0))
    return Lasso(
        model.intercept,
        legible,
        columns,
        covariances,
        lanes(p + 2, dtype=dtype),
        work,
        np.zeros((1, p)),
        figures,
    )


def new_sandwich(model: Model, p: int, dtype: Any) -> Sandwich | None:
    if model.robust is None:
        return None
    power = LEVERAGE_POWER[model.robust]
    factor = _new_factor(p, dtype)
    return Sandwich(power, model.robust == "HC1", factor, np.zeros(p + 2), lanes(3 * (p + 1)))
