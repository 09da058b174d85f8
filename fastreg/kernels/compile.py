"""How kernels are compiled and cached."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it would remove NaN checks and compensated sums. Kernels vectorise through `simd`.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _fingerprint() -> str:
    """Numba's own key misses a change to a callee in another file, or to bounds checking."""
    sources = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources + str(numba.config.BOUNDSCHECK).encode()).hexdigest()[:12]


FINGERPRINT = _fingerprint()


class _Cache(FunctionCache):
    """A cache whose faults cost a compilation and nothing more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that save different signatures at once can be given the same file.
        return compiled if compiled and compiled.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """An entry point from Python: compiled on first use, cached on disk, run without the GIL."""
    function.__qualname__ += "_" + FINGERPRINT
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so compile in each process
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A function that kernels call. It has no Python wrapper, so it compiles sooner."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def inline(function: Function) -> Function:
    """A helper for inner loops: it allocates nothing, so it counts no references."""
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **OPTIONS)(function))


def implements(generic: Callable[..., Any], storage: type) -> Callable[[Function], Function]:
    """Compile this body for `generic` when its first argument is the named tuple `storage`."""

    def register(body: Function) -> Function:
        def choose(*args: Any) -> Function | None:
            return body if getattr(args[0], "instance_class", None) is storage else None

        options = {"forceinline": True, "_nrt": False, **OPTIONS}
        overload(generic, jit_options=options, strict=False)(choose)
        return body

    return register
