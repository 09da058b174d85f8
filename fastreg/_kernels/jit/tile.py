"""The register tile: a small block of dot products, on which every dense product is built."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastreg._kernels.jit.simd import (
    I64,
    LANES,
    REGISTERS,
    emit_address,
    emit_call,
    emit_shuffle,
    llvm_suffix,
)

TILE = 4
COLUMNS_AT_ONCE = TILE if REGISTERS == 32 else TILE // 2  # the sums must stay in registers


def emit_totals(builder: Any, sums: list[Any], group: int) -> list[Any]:
    """The total of each vector in `sums`, gathered into vectors of `group` lanes."""
    count = len(sums)
    lanes = sums[0].type.count
    add = builder.add if isinstance(sums[0].type.element, ir.IntType) else builder.fadd
    for _ in range(lanes.bit_length() - 1):  # each round adds neighbouring lanes
        pairs = zip(sums[::2], sums[1::2] or sums, strict=True)
        even = range(0, 2 * lanes, 2)
        odd = range(1, 2 * lanes, 2)
        sums = [
            add(emit_shuffle(builder, a, b, even), emit_shuffle(builder, a, b, odd))
            for a, b in pairs
        ]
    places = [divmod(first, lanes) for first in range(0, count, group)]
    return [
        emit_shuffle(builder, sums[v], sums[(v + 1) % len(sums)], range(lane, lane + group))
        for v, lane in places
    ]


def _emit_dots(builder: Any, left: Any, right: Any, lanes: Any, length: Any) -> Any:
    """The dot product of each line of `left` with each of `right`, not yet summed over lanes."""
    sums = [cgutils.alloca_once_value(builder, lanes(None)) for _ in product(left, right)]
    with cgutils.for_range_slice(builder, I64(0), length, I64(lanes.count)) as (position, _):

        def read(line: Any) -> Any:
            pointer = builder.bitcast(builder.gep(line, [position]), lanes.as_pointer())
            return builder.load(pointer, align=1)

        name = f"llvm.fmuladd.{llvm_suffix(lanes)}"
        for slot, (a, b) in zip(sums, product(map(read, left), map(read, right)), strict=True):
            builder.store(emit_call(builder, name, lanes, a, b, builder.load(slot)), slot)
    return [builder.load(slot) for slot in sums]


@intrinsic
def add_tile(typer: Any, out: Any, at: Any, A: Any, i: Any, B: Any, j: Any, length: Any) -> Any:
    """Add `A[i:i+4, :length] @ B[j:j+4, :length].T` to the 4 x 4 block at `out[at]`.

    A and B are both float64 or both float32, and are read in whole vectors, so one of them must be
    padded with zeros.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, at, first, i, second, j, length = args
        row, column = cgutils.unpack_tuple(builder, at)
        lanes = ir.VectorType(context.get_data_type(A.dtype), LANES * 64 // A.dtype.bitwidth)
        group = ir.VectorType(ir.DoubleType(), COLUMNS_AT_ONCE)

        def address(kind: Any, array: Any, line: Any, down: int, start: Any, span: Any) -> Any:
            index = [builder.add(line, I64(down)), start]
            return emit_address(context, builder, kind, array, index, span)

        left = [address(A, first, i, r, I64(0), length) for r in range(TILE)]
        right = [address(B, second, j, c, I64(0), length) for c in range(TILE)]
        for c in range(0, TILE, group.count):
            sums = _emit_dots(builder, left, right[c : c + group.count], lanes, length)
            for r, totals in enumerate(emit_totals(builder, sums, group.count)):
                where = address(out, target, row, r, builder.add(column, I64(c)), I64(group.count))
                where = builder.bitcast(where, group.as_pointer())
                totals = totals if totals.type == group else builder.fpext(totals, group)
                builder.store(builder.fadd(builder.load(where, align=1), totals), where, align=1)

    index = types.intp
    return types.void(out, types.UniTuple(index, 2), A, index, B, index, index), emit
