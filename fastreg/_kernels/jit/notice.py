"""Tell someone who is waiting that the wait is for the compiler, and will not recur."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

PATIENCE = 1.0  # seconds of compiling that pass without a word
MESSAGE = "fastreg is compiling for this processor. The result is cached for later runs."


def is_watched() -> bool:
    """Whether output goes to a notebook or a terminal."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class CompileNotice(event.Listener):
    """Numba reports each pass of its compiler, and none when it loads a kernel from the cache."""

    def __init__(self) -> None:
        self.is_due = True
        self._spent = 0.0
        self._last_pass: float | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Count any compiling within this block."""
        self._last_pass = None
        with event.install_listener("numba:run_pass", self):
            yield

    def on_start(self, _: event.Event) -> None:
        now = time.monotonic()
        self._spent += now - (self._last_pass or now)
        self._last_pass = now
        if self.is_due and self._spent > PATIENCE and is_watched():
            self.is_due = False
            print(MESSAGE, file=sys.stderr, flush=True)

    on_end = on_start


notice = CompileNotice()
