"""Turn a panel that has been read into the weighted terms, less a shift, that are multiplied."""

from typing import Any

import numpy as np

from fastreg._kernels.jit.compile import helper, inline
from fastreg._kernels.jit.numbers import get, like, only, put
from fastreg._kernels.jit.simd import LANES, muladd, splat, total
from fastreg._kernels.many.rows import USABLE, Panel, Rows, half_lives
from fastreg._types import Array


@inline
def decay(rows: Rows, start: int, count: int, now: int, panel: Panel) -> None:
    """Halve each weight for every half-life from its row to the position `now`."""
    for c in range(count if rows.fade else 0):
        if panel.weights[0, c] > 0:
            panel.weights[0, c] *= np.exp2(-half_lives(rows, start + c, now))


@helper
def take_mean(panel: Panel, count: int, weighted: bool, shift: Array) -> None:
    """Set `shift` to the weighted mean of a panel with a usable row. A constant's is exact."""
    heaviest = 0
    while panel.values[USABLE, heaviest] == 0:
        heaviest += 1
    for c in range(count if weighted else 0):
        heaviest = c if panel.weights[0, c] > panel.weights[0, heaviest] else heaviest
    weights = splat(0.0)
    for c in range(0, count, LANES):
        weights = weights + get(panel.weights, (0, c))
    share = 1 / total(weights)
    for j in range(1, len(shift)):
        origin = panel.values[j, heaviest]
        sums = splat(0.0)
        for c in range(0, count, LANES):
            weight = get(panel.weights, (0, c))
            offset = get(panel.values, (j, c)) - splat(origin)
            sums = muladd(weight, only(splat(0.0) < weight, offset), sums)
        shift[j] = origin + share * total(sums)


@helper
def centre(panel: Panel, count: int, shift: Array, weighted: bool) -> None:
    """Fill Z, and WZ if there are weights. Without them the two are one array."""
    for j in range(len(shift)):
        centre_line(panel, j, count, splat(shift[j]), weighted)


@inline
def centre_line(panel: Panel, j: int, count: int, shift: Any, weighted: bool) -> None:
    Z = panel.Z
    for c in range(0, count, LANES):
        is_usable = splat(0.0) < get(panel.values, (USABLE, c))
        z = only(is_usable, like(Z, get(panel.values, (j, c))) - like(Z, shift))
        put(Z, (j, c), z)
        if weighted:
            put(panel.WZ, (j, c), z * like(Z, get(panel.weights, (0, c))))


@inline
def is_weighted(rows: Rows) -> bool:
    return rows.weighted or rows.fade > 0
