"""Numba's disk cache, made to survive damage and races. It extends a class internal to Numba."""

import pickle
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache


class TolerantCache(FunctionCache):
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
