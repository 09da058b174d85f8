"""The sums of any long range of positions, from a segment tree over blocks of them.

A leaf holds the sums of one block, and each other node those of its two children. A range is then
a few nodes, and the rows at its two ends. Sums are only ever added, so a row outside the range
leaves no trace. Each node is taken about its own mean, and under decay as of its last usable row.
"""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._kernels.many.centring import centre, decay, is_weighted, take_mean
from fastreg._kernels.many.rows import Panel, Rows, half_lives, last_in, read
from fastreg._kernels.many.sums import Sums, add_panel, add_shifted, clear
from fastreg._types import Array, Range

BLOCK = 256  # positions in a leaf


class Tree(NamedTuple):
    """The first two axes are the series and the node. Node i has the children 2i and 2i + 1.

    The second half of the nodes are the leaves. Short windows have a tree of no nodes.
    """

    shift: Array
    products: Array
    n: Array
    last: Array  # the last usable position


@kernel
def fill_leaves(rows: Rows, intercept: bool, span: Range, tree: Tree, panel: Panel) -> None:
    """Fill a span of the leaves, which are counted through one series after another."""
    leaves = tree.n.shape[1] // 2
    for at in range(span[0], span[1]):
        series, block = divmod(at, leaves)
        node = leaves + block
        start = block * BLOCK
        tree.n[series, node] = read(rows, series, start, BLOCK, panel)[0]
        if tree.n[series, node]:
            tree.last[series, node] = start + last_in(panel, BLOCK)
            decay(rows, start, BLOCK, tree.last[series, node], panel)
            if intercept:
                take_mean(panel, BLOCK, is_weighted(rows), tree.shift[series, node])
            centre(panel, BLOCK, tree.shift[series, node], is_weighted(rows))
            add_panel(tree.products[series, node], panel, BLOCK, (0, 0))


@kernel
def join_leaves(rows: Rows, span: Range, tree: Tree) -> None:
    """Fill the other nodes of a span of the series."""
    for series in range(span[0], span[1]):
        for node in range(tree.n.shape[1] // 2 - 1, 0, -1):
            last = max(tree.last[series, 2 * node], tree.last[series, 2 * node + 1])
            tree.last[series, node] = last
            _take_joint_mean(rows, tree, series, node)
            sums = Sums(tree.shift[series, node], tree.products[series, node])
            for child in range(2 * node, 2 * node + 2):
                tree.n[series, node] += _add_node(rows, tree, series, child, last, sums)


@inline
def _fading(rows: Rows, tree: Tree, series: int, node: int, now: int) -> float:
    return np.exp2(-half_lives(rows, tree.last[series, node], now)) if rows.fade else 1.0


@inline
def _weight(rows: Rows, tree: Tree, series: int, node: int, now: int) -> float:
    if tree.n[series, node] == 0:
        return 0.0
    return tree.products[series, node, 0, 0].real * _fading(rows, tree, series, node, now)


@inline
def _take_joint_mean(rows: Rows, tree: Tree, series: int, node: int) -> None:
    """From the heavier child towards the lighter, which keeps the mean of a constant exact."""
    left = _weight(rows, tree, series, 2 * node, tree.last[series, node])
    right = _weight(rows, tree, series, 2 * node + 1, tree.last[series, node])
    heavier = tree.shift[series, 2 * node + (right > left)]
    lighter = tree.shift[series, 2 * node + (right <= left)]
    share = min(left, right) / (left + right) if left + right > 0 else 0.0
    for j in range(len(heavier)):
        tree.shift[series, node, j] = heavier[j] + share * (lighter[j] - heavier[j])


@helper
def _add_node(rows: Rows, tree: Tree, series: int, node: int, now: int, sums: Sums) -> int:
    if tree.n[series, node]:
        factor = _fading(rows, tree, series, node, now)
        add_shifted(sums, tree.shift[series, node], tree.products[series, node], factor)
    return tree.n[series, node]


@helper
def _add_rows(rows: Rows, series: int, span: Range, now: int, panel: Panel, sums: Sums) -> int:
    n = 0
    for start in range(span[0], span[1], BLOCK):
        count = min(BLOCK, span[1] - start)
        n += read(rows, series, start, count, panel)[0]
        decay(rows, start, count, now, panel)
        centre(panel, count, sums.shift, is_weighted(rows))
        add_panel(sums.products, panel, count, (0, 0))
    return n


@helper
def sum_range(
    rows: Rows, tree: Tree, series: int, span: Range, now: int, panel: Panel, sums: Sums
) -> int:
    """Fill `sums`, about its own shift and as of the position `now`. Count the usable rows."""
    start, stop = span
    clear(sums.products)
    leaves = tree.n.shape[1] // 2
    first = (start + BLOCK - 1) // BLOCK
    last = stop // BLOCK
    if leaves == 0 or first >= last:
        return _add_rows(rows, series, span, now, panel, sums)
    n = _add_rows(rows, series, (start, first * BLOCK), now, panel, sums)
    n += _add_rows(rows, series, (last * BLOCK, stop), now, panel, sums)
    low = leaves + first
    high = leaves + last
    while low < high:  # take a node at either end whose parent reaches outside, and go up
        if low % 2:
            n += _add_node(rows, tree, series, low, now, sums)
        if high % 2:
            n += _add_node(rows, tree, series, high - 1, now, sums)
        low = (low + 1) // 2
        high //= 2
    return n
