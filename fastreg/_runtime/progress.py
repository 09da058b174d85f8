"""A progress bar that appears only when someone is waiting for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fastreg._kernels.jit.notice import is_watched

DELAY = 2.0  # seconds before an automatic bar appears

_wanted: ContextVar[bool | None] = ContextVar("progress", default=False)


@contextmanager
def requested(progress: bool | None) -> Iterator[None]:
    """Set the caller's `progress` option for the work inside."""
    token = _wanted.set(progress)
    try:
        yield
    finally:
        _wanted.reset(token)


class Progress:
    """Counts the steps of a loop. Only the outermost loop of a call shows a bar."""

    def __init__(self, label: str, total: int | None) -> None:
        self.label = label
        self.total = total
        self.done = 0
        self.bar: Any = None

    def __enter__(self) -> "Progress":
        self.wanted = _wanted.get()
        self.token = _wanted.set(False)
        self.started = time.monotonic()
        self.advance(0)
        return self

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        if self.bar is not None:
            self.bar.update(steps)
        elif self.wanted or (
            self.wanted is None and time.monotonic() - self.started > DELAY and is_watched()
        ):
            from tqdm.auto import tqdm

            self.bar = tqdm(desc=self.label, total=self.total, initial=self.done, leave=False)

    def __exit__(self, *error: object) -> None:
        _wanted.reset(self.token)
        if self.bar is not None:
            self.bar.close()
