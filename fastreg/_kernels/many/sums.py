"""Weighted sums of products of the terms, about a shift: `products = Z W Z.T`.

Only the lower triangle is kept. Since the first term is the constant, `products[0, 0]` is the total
weight, and the rest of the first column holds the sum of each term.
"""

from typing import NamedTuple

from fastreg._kernels.jit.aligned import CACHE_LINE
from fastreg._kernels.jit.compile import helper, inline
from fastreg._kernels.jit.numbers import (
    by_precision,
    get,
    get_one,
    like,
    plus_product,
    put_one,
    suffix_sums,
)
from fastreg._kernels.jit.simd import LANES, prefetch
from fastreg._kernels.jit.tile import TILE, add_tile
from fastreg._kernels.many.rows import Panel
from fastreg._types import Array, Range


class Sums(NamedTuple):
    shift: Array  # of each term; that of the constant is zero, as all are without an intercept
    products: Array  # numbers, in whole tiles


@inline
def clear(products: Array) -> None:
    for j in range(0, len(products), TILE):
        for k in range(0, j + 1, TILE):
            for down in range(TILE):
                for across in range(TILE):
                    products[j + down, k + across] = 0.0


def _add_by_tiles(products: Array, panel: Panel, count: int, coming: Range) -> None:
    """Memory would idle while the tiles run, so each prefetches its share of what is coming."""
    address, end = coming
    across = len(products) // TILE
    share = (end - address) // (across * (across + 1) // 2) + 1
    for j in range(0, len(products), TILE):
        for k in range(0, j + 1, TILE):
            for line in range(address, min(address + share, end), CACHE_LINE):
                prefetch(line)
            address += share
            add_tile(products, (j, k), panel.WZ, j, panel.Z, k, count)


def _add_one_by_one(products: Array, panel: Panel, count: int, coming: Range) -> None:
    for j in range(len(panel.values)):
        for k in range(j + 1):
            lanes = like(products, 0.0)
            for c in range(0, count, LANES):
                lanes = plus_product(lanes, get(panel.WZ, (j, c)), get(panel.Z, (k, c)))
            put_one(products, (j, k), get_one(products, (j, k)) + suffix_sums(lanes))


# Add the products of a panel's rows, once it is centred.
add_panel = by_precision(_add_by_tiles, _add_one_by_one)


@helper
def add_shifted(sums: Sums, shift: Array, products: Array, factor: float) -> None:
    """Add `factor` times other products, which were taken about another shift.

    With d the old shift less the new one, s the first column and w the total weight, the products
    about the new shift are `products[j, k] + d[j] * s[k] + (s[j] + w * d[j]) * d[k]`.
    If the old shift is the mean, s is next to zero, and nothing cancels.
    """
    out = sums.products
    weight = get_one(products, (0, 0))
    for j in range(len(shift)):
        d_j = like(out, shift[j]) - like(out, sums.shift[j])
        moved_sum = plus_product(get_one(products, (j, 0)), weight, d_j)
        for k in range(j + 1):
            d_k = like(out, shift[k]) - like(out, sums.shift[k])
            moved = plus_product(get_one(products, (j, k)), d_j, get_one(products, (k, 0)))
            moved = plus_product(moved, moved_sum, d_k)
            put_one(out, (j, k), plus_product(get_one(out, (j, k)), like(out, factor), moved))
