"""Notice when handing work to other threads has stopped paying, as beside a busy program.

A thread that shares its core must wait for a turn, which takes milliseconds. A short job is then
quicker on the calling thread alone. This decides only who runs each piece of a job, so it never
changes a result.
"""

import time

SHORT_JOB = 0.01  # seconds; a longer one outlasts a wait for a turn
MOST_BALANCE = 0.004  # seconds, either way: about one such wait
REST = 25  # for each second that was lost, so that trying again costs little


class Ledger:
    """The time that hand-offs have lately saved. Threads may race on it, at no harm."""

    def __init__(self) -> None:
        self._balance = MOST_BALANCE
        self._rests_until = 0.0

    def allows(self, seconds: float) -> bool:
        """Whether a job that is expected to take this long should be shared out."""
        return seconds > SHORT_JOB or time.monotonic() >= self._rests_until

    def note(self, saved: float) -> None:
        """Enter what one hand-off saved, which is negative for a loss."""
        balance = max(min(self._balance + saved, MOST_BALANCE), -MOST_BALANCE)
        if balance < -MOST_BALANCE / 4:
            self._rests_until = time.monotonic() - REST * balance
            balance = 0.0
        self._balance = balance


ledger = Ledger()
