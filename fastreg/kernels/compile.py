"""How kernels are compiled and cached."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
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


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is optimised and turned into machine code only as part of its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _HelperCompiler(Compiler):
    """Numba would build each helper alone and again in every caller, which doubles a first call."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        key = object().__sizeof__  # Numba files a function under a builtin, which is never called
        result.target_context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


# That compiler leans on Numba's internals, so it serves only the releases it was tested with.
_HELPER_OPTIONS = (
    {**OPTIONS, "pipeline_class": _HelperCompiler}
    if numba.version_info.short == (0, 68)
    else OPTIONS
)


def kernel(function: Function) -> Function:
    """An entry point from Python: compiled on first use, cached on disk, run without the GIL."""
    function.__qualname__ += "_" + FINGERPRINT
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so compile in each process
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A function that kernels call. It allocates nothing, so it counts no references."""
    return cast(Function, register_jitable(_nrt=False, **_HELPER_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A helper for inner loops."""
    return cast(
        Function, register_jitable(_nrt=False, forceinline=True, **_HELPER_OPTIONS)(function)
    )


def allocating(function: Function) -> Function:
    """A helper that makes arrays."""
    return cast(
        Function, register_jitable(_nrt=True, forceinline=False, **_HELPER_OPTIONS)(function)
    )


def as_helper(entry: Function) -> Function:
    """A kernel for use within another, which then need not wait for it to be built alone."""
    return allocating(entry.py_func)  # type: ignore[attr-defined]


def implements(generic: Callable[..., Any], storage: type) -> Callable[[Function], Function]:
    """Compile this body for `generic` when its first argument is the named tuple `storage`."""

    def register(body: Function) -> Function:
        def choose(*args: Any) -> Function | None:
            return body if getattr(args[0], "instance_class", None) is storage else None

        options = {"forceinline": True, "_nrt": False, **_HELPER_OPTIONS}
        overload(generic, jit_options=options, strict=False)(choose)
        return body

    return register
