"""A vector of float64 lanes as wide as the processor's, and the few operations on it.

`load` and `store` run along an array's last axis, which must have unit stride. They touch only the
first `count` lanes, so a loop needs no scalar tail.
"""

import operator
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
HAS_MASKS = "+avx512f" in _FEATURES
LANES = 8 if HAS_MASKS else 4 if "+avx" in _FEATURES.split(",") else 2
REGISTERS = 16 if binding.get_process_triple().startswith("x86") and not HAS_MASKS else 32

I32, I64 = ir.IntType(32), ir.IntType(64)
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"fastreg.vector{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, DOUBLES)


VECTOR = _VectorType()


def _define_operator(function: Any, instruction: str, operands: int = 2) -> None:
    @type_callable(function)
    def typer(context: Any) -> Any:
        if operands == 1:
            return lambda a: VECTOR if a == VECTOR else None
        return lambda a, b: VECTOR if a == b == VECTOR else None

    @lower_builtin(function, *[VECTOR] * operands)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.neg, "fneg", operands=1)


# The functions up to the first intrinsic emit LLVM instructions.


def emit_call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def llvm_suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def emit_shuffle(builder: Any, a: Any, b: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def emit_splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, I32(0))
    return emit_shuffle(builder, single, single, [0] * LANES)


def emit_address(context: Any, builder: Any, kind: Any, array: Any, index: Any, span: Any) -> Any:
    """The address of `array[index]`; NUMBA_BOUNDSCHECK checks it and the `span` items from it."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        with builder.if_then(builder.icmp_signed(">", span, I64(0))):
            last = builder.add(index[-1], builder.sub(span, I64(1)))
            for end in (index, [*index[:-1], last]):
                cgutils.get_item_pointer(context, builder, kind, array, end, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _emit_lanes(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: Any) -> Any:
    """A vector pointer to `array[index]`, and the mask of its first `count` lanes."""
    count = builder.select(builder.icmp_signed("<", count, I64(LANES)), count, I64(LANES))
    address = emit_address(context, builder, kind, array, index, count)
    lanes = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    positions = ir.VectorType(I64, LANES)(list(range(LANES)))
    mask = builder.icmp_signed("<", positions, emit_splat(builder, count))
    return builder.bitcast(address, lanes.as_pointer()), lanes, mask


def _emit_masked(
    builder: Any, action: str, lanes: Any, result: Any, before: Any, after: Any
) -> Any:
    """A masked load or store. Until LLVM 22 they took an alignment, after the pointer."""
    alignment = [I32(1)] if binding.llvm_version_info < (22,) else []
    name = f"llvm.masked.{action}.{llvm_suffix(lanes)}.p0"
    return emit_call(builder, name, result, *before, *alignment, *after)


def _emit_either(builder: Any, count: Any, whole: Any, part: Any, masks_are_free: bool) -> None:
    if masks_are_free:
        part()
        return
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (yes, no):
        with yes:
            whole()
        with no:
            part()


def _emit_load(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: Any) -> Any:
    pointer, lanes, mask = _emit_lanes(context, builder, kind, array, index, count)

    def masked() -> Any:
        return _emit_masked(builder, "load", lanes, lanes, [pointer], [mask, lanes(None)])

    slot = cgutils.alloca_once(builder, lanes)
    _emit_either(
        builder,
        count,
        whole=lambda: builder.store(builder.load(pointer, align=1), slot),
        part=lambda: builder.store(masked(), slot),
        masks_are_free=HAS_MASKS,
    )
    value = builder.load(slot)
    if isinstance(kind.dtype, types.Integer):
        return (builder.sitofp if kind.dtype.signed else builder.uitofp)(value, DOUBLES)
    return value if kind.dtype == types.float64 else builder.fpext(value, DOUBLES)


def _index_type(array: Any) -> Any:
    return types.intp if array.ndim == 1 else types.UniTuple(types.intp, array.ndim)


def _indices(builder: Any, index: Any) -> list[Any]:
    return [index] if index.type == I64 else list(cgutils.unpack_tuple(builder, index))


@intrinsic
def splat(typer: Any, value: Any) -> Any:
    """`value` in every lane."""
    return VECTOR(types.float64), lambda context, builder, _, args: emit_splat(builder, args[0])


@intrinsic
def load(typer: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` items of any real dtype from `array[index]` on, as float64; other lanes are zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_load(context, builder, array, args[0], _indices(builder, args[1]), args[2])

    return VECTOR(array, _index_type(array), types.intp), emit


@intrinsic
def store(typer: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Write `count` lanes to a float array from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        where = _indices(builder, args[1])
        count = args[2]
        value = args[3]
        pointer, lanes, mask = _emit_lanes(context, builder, array, args[0], where, count)
        if lanes != DOUBLES:
            value = builder.fptrunc(value, lanes)
        _emit_either(
            builder,
            count,
            whole=lambda: builder.store(value, pointer, align=1),
            part=lambda: _emit_masked(
                builder, "store", lanes, ir.VoidType(), [value, pointer], [mask]
            ),
            masks_are_free=False,  # a later load waits for a masked store to reach the cache
        )

    return types.void(array, _index_type(array), types.intp, VECTOR), emit


@intrinsic
def load_transposed(typer: Any, array: Any, i: Any, j: Any, last_row: Any, count: Any) -> Any:
    """`count` columns of the square at `array[i, j]`. Rows past `last_row` repeat it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, i, j, last_row, count = args
        rows = [builder.add(i, I64(r)) for r in range(LANES)]
        rows = [builder.select(builder.icmp_signed("<", r, last_row), r, last_row) for r in rows]
        square = [_emit_load(context, builder, array, values, [r, j], count) for r in rows]
        size = 1
        while size < LANES:  # swap the off-diagonal blocks of each size
            low = [c + LANES - size if c & size else c for c in range(LANES)]
            for r in (r for r in range(LANES) if not r & size):
                a = square[r]
                b = square[r + size]
                square[r] = emit_shuffle(builder, a, b, low)
                square[r + size] = emit_shuffle(builder, a, b, [c + size for c in low])
            size *= 2
        return context.make_tuple(builder, signature.return_type, square)

    return types.UniTuple(VECTOR, LANES)(array, *[types.intp] * 4), emit


def _multiply_add(name: str) -> Any:
    def define(typer: Any, a: Any, b: Any, c: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = args[0].type
            return emit_call(builder, f"llvm.{name}.{llvm_suffix(kind)}", kind, *args)

        kind = VECTOR if a == VECTOR else types.float64
        return kind(kind, kind, kind), emit

    return intrinsic(define)


muladd = _multiply_add("fmuladd")  # a * b + c, fused where that is faster
fma = _multiply_add("fma")  # a * b + c with one rounding, on every processor


@intrinsic
def clamp(typer: Any, value: Any, low: Any, high: Any) -> Any:
    """Each lane of `value` brought within `low` and `high`. NaN stays NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, low, high = args
        value = builder.select(builder.fcmp_ordered("<", value, low), low, value)
        return builder.select(builder.fcmp_ordered(">", value, high), high, value)

    return VECTOR(VECTOR, VECTOR, VECTOR), emit


@intrinsic
def total(typer: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (value,) = args
        while (half := value.type.count // 2) > 0:
            low = emit_shuffle(builder, value, value, range(half))
            value = builder.fadd(low, emit_shuffle(builder, value, value, range(half, 2 * half)))
        return builder.extract_element(value, I32(0))

    return types.float64(VECTOR), emit


@intrinsic
def prefetch(typer: Any, address: Any) -> Any:
    """Start to bring a cache line from memory. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(2), I32(1))

    return types.void(types.intp), emit


@intrinsic
def address_of(typer: Any, array: Any, index: Any) -> Any:
    """Where `array[index]` is, or would be."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = emit_address(context, builder, array, args[0], _indices(builder, args[1]), I64(0))
        return builder.ptrtoint(pointer, I64)

    return types.intp(array, _index_type(array)), emit
