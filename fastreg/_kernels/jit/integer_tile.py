"""The register tile of `tile`, for rows of 16-bit integers."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastreg._kernels.jit.simd import I32, I64, LANES, emit_address, emit_shuffle
from fastreg._kernels.jit.tile import COLUMNS_AT_ONCE, TILE, emit_totals

INTEGER_LANES = 4 * LANES
_SHORTS = ir.VectorType(ir.IntType(16), INTEGER_LANES)
_SUMS = ir.VectorType(I32, INTEGER_LANES // 2)
_GROUP = ir.VectorType(ir.DoubleType(), COLUMNS_AT_ONCE)


def _emit_pair_sums(builder: Any, a: Any, b: Any) -> Any:
    """The sums of neighbouring products. LLVM makes one instruction of this, where there is one."""
    wide = ir.VectorType(I32, INTEGER_LANES)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    even = emit_shuffle(builder, products, products, range(0, INTEGER_LANES, 2))
    odd = emit_shuffle(builder, products, products, range(1, INTEGER_LANES, 2))
    return builder.add(even, odd)


def _emit_dots(builder: Any, left: Any, right: Any, length: Any) -> Any:
    sums = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in product(left, right)]
    with cgutils.for_range_slice(builder, I64(0), length, I64(INTEGER_LANES)) as (position, _):

        def read(line: Any) -> Any:
            pointer = builder.bitcast(builder.gep(line, [position]), _SHORTS.as_pointer())
            return builder.load(pointer, align=1)

        for slot, (a, b) in zip(sums, product(map(read, left), map(read, right)), strict=True):
            builder.store(builder.add(builder.load(slot), _emit_pair_sums(builder, a, b)), slot)
    return [builder.load(slot) for slot in sums]


@intrinsic
def add_integer_tile(typer: Any, out: Any, Q: Any, units: Any, i: Any, j: Any, length: Any) -> Any:
    """With `A = units[:, None] * Q[:, :length]`, add `A[i:i+4] @ A[j:j+4].T` at `out[i, j]`.

    Q is read in whole vectors, so it must be padded with zeros.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, panel, scales, i, j, length = args
        rows = [builder.add(i, I64(r)) for r in range(TILE)]
        columns = [builder.add(j, I64(c)) for c in range(TILE)]

        def group(kind: Any, array: Any, *index: Any) -> Any:
            address = emit_address(context, builder, kind, array, index, I64(_GROUP.count))
            return builder.bitcast(address, _GROUP.as_pointer())

        def lines(numbers: list[Any]) -> list[Any]:
            return [emit_address(context, builder, Q, panel, [n, I64(0)], length) for n in numbers]

        for c in range(0, TILE, _GROUP.count):
            sums = _emit_dots(builder, lines(rows), lines(columns[c : c + _GROUP.count]), length)
            across = builder.load(group(units, scales, columns[c]), align=1)
            for r, totals in enumerate(emit_totals(builder, sums, _GROUP.count)):
                some = builder.load(group(units, scales, rows[r - r % _GROUP.count]), align=1)
                down = emit_shuffle(builder, some, some, [r % _GROUP.count] * _GROUP.count)
                value = builder.fmul(builder.sitofp(totals, _GROUP), builder.fmul(down, across))
                where = group(out, target, rows[r], columns[c])
                builder.store(builder.fadd(builder.load(where, align=1), value), where, align=1)

    return types.void(out, Q, units, types.intp, types.intp, types.intp), emit
