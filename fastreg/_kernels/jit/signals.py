"""Busy waiting without the GIL, for threads that expect each other within microseconds."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from fastreg._kernels.jit.compile import kernel
from fastreg._kernels.jit.simd import I64, address_of, emit_call
from fastreg._types import Array

_IS_X86 = binding.get_process_triple().startswith("x86")
_LOOKS_PER_MICROSECOND = 50 if _IS_X86 else 2000  # roughly; only x86 pauses between them


@intrinsic
def _look(typer: Any, address: Any) -> Any:
    """Read a counter that another thread writes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _IS_X86:
            emit_call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        return builder.load_atomic(builder.inttoptr(args[0], I64.as_pointer()), "acquire", 8)

    return types.int64(types.intp), emit


@kernel
def signal_and_wait(mine: Array, theirs: Array, count: int, microseconds: int) -> None:
    """Set `mine[0]` to `count`, then wait a limited time for `theirs[0]` to pass it."""
    mine[0] = count
    for _ in range(microseconds * _LOOKS_PER_MICROSECOND):
        if _look(address_of(theirs, 0)) > count:
            break
