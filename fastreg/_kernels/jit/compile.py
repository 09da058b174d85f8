"""How kernels are compiled and cached.

The two modules that extend Numba's internal classes are optional. If a release of Numba renames
one of those classes, the answers stay the same and compiling takes longer.
"""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload, register_jitable

from fastreg._kernels.jit.notice import notice
from fastreg._planning import tolerances

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it would remove NaN checks and compensated sums. Kernels vectorise through `simd`.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _fingerprint() -> str:
    """Numba's own key misses changes to bounds checking, and to anything in another file."""
    files = [*sorted(Path(__file__).parents[1].rglob("*.py")), Path(tolerances.__file__)]
    sources = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(sources + str(numba.config.BOUNDSCHECK).encode()).hexdigest()[:12]


FINGERPRINT = _fingerprint()


def _helper_options() -> dict[str, Any]:
    """The quicker compiler serves only the releases of Numba that it was tested with."""
    if numba.version_info.short == (0, 68):
        with suppress(ImportError):
            from fastreg._kernels.jit.numba_pipeline import HelperCompiler

            return {**OPTIONS, "pipeline_class": HelperCompiler}
    return OPTIONS


_HELPER_OPTIONS = _helper_options()
INLINED = {"forceinline": True, "_nrt": False, **_HELPER_OPTIONS}


def _enable_cache(dispatcher: Any) -> None:
    try:
        from fastreg._kernels.jit.numba_cache import TolerantCache
    except ImportError:  # Numba has renamed the class that ours extends
        dispatcher.enable_caching()
    else:
        dispatcher._cache = TolerantCache(dispatcher.py_func)


def _without_jit(function: Function) -> Function:
    """Stands for a kernel when Numba is switched off. Its vector operations are not Python."""

    def refuse(*args: Any) -> None:
        raise RuntimeError(
            "fastreg cannot run with NUMBA_DISABLE_JIT set, because its kernels exist only as "
            "compiled code. Unset that variable."
        )

    vars(refuse)["py_func"] = function
    return cast(Function, refuse)


@contextmanager
def _compiling() -> Iterator[None]:
    """Compiling makes millions of objects. Looking for cycles would take a seventh of its time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        with notice.watching():
            yield
    finally:
        if was_running:
            gc.enable()


def kernel(function: Function) -> Function:
    """An entry point from Python: compiled on first use, cached on disk, run without the GIL."""
    if numba.config.DISABLE_JIT:
        return _without_jit(function)
    function.__qualname__ += "_" + FINGERPRINT
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    dispatcher.compile = _compiling()(dispatcher.compile)
    with suppress(RuntimeError):  # no folder is writable, so compile in each process
        _enable_cache(dispatcher)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A function that kernels call. It allocates nothing, so it counts no references.

    It must not return an array, even within a tuple: the caller would release it once too often.
    """
    return cast(Function, register_jitable(_nrt=False, **_HELPER_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A helper for inner loops."""
    return cast(Function, register_jitable(**INLINED)(function))


def allocating(function: Function) -> Function:
    """A helper that makes arrays."""
    return cast(
        Function, register_jitable(_nrt=True, forceinline=False, **_HELPER_OPTIONS)(function)
    )


def as_helper(entry: Function) -> Function:
    """A kernel for use within another, which then need not wait for it to be built alone."""
    return allocating(entry.py_func)  # type: ignore[attr-defined]


def implements(generic: Callable[..., Any], storage: type) -> Callable[[Function], Function]:
    """Compile this body for `generic` when its first argument is this named tuple, or an array."""

    def register(body: Function) -> Function:
        def choose(*args: Any) -> Function | None:
            is_array = isinstance(args[0], numba.types.Array)
            kind = np.ndarray if is_array else getattr(args[0], "instance_class", None)
            return body if kind is storage else None

        overload(generic, jit_options=INLINED, strict=False)(choose)
        return body

    return register
