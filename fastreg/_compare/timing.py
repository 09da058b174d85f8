"""The timing harness that `compare`, the races and the regression gate share.

A *turn* is a short run of calls by one contestant. In a *round* every contestant has one turn, so a
slow spell of the machine hits them all, and the ratio of two turns in a round is fair.

This file imports nothing of fastreg, so that the benchmarks can load it beside any other version.
"""

import math
import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple

LONGEST_SPIN = 0.3  # seconds; OpenBLAS's idle threads spin for about a tenth
NAP = 0.005
LEAST_ROUNDS = 3  # fewer say nothing about the noise
CONFIDENCE = 0.95
# Runs differ in ways that their own rounds never show, such as the clock speed. Every interval is
# widened by this share.
DRIFT = 0.05


def wait_until_idle() -> None:
    """Wait for other threads of this process to stop spinning. They would slow the next turn."""
    deadline = time.perf_counter() + LONGEST_SPIN
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(NAP)
        if time.process_time() - before < NAP / 4:
            return


def turn(
    call: Callable[..., Any], seconds: float, arguments: Callable[[], tuple[Any, ...]] = tuple
) -> list[float]:
    """The times of as many calls as fit in `seconds`, and of at least one.

    The first warms the caches, and counts only if it is alone. Making `arguments` is not timed.
    """
    wait_until_idle()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        given = arguments()
        start = time.perf_counter()
        call(*given)
        times.append(time.perf_counter() - start)
    return times[1:] or times


def take_turns(
    turns: Sequence[Callable[[], float]],
    rounds: int,
    budget: float = math.inf,
    least: int = LEAST_ROUNDS,
) -> list[list[float]]:
    """For each contestant, the time that each of its turns gave.

    A slow one sits out the later rounds, once it has had the `least` and used `budget` seconds.
    """
    samples: list[list[float]] = [[] for _ in turns]
    for done in range(rounds):
        for take_turn, own in zip(turns, samples, strict=True):
            if done < least or sum(own) < budget:
                own.append(take_turn())
    return samples


class Estimate(NamedTuple):
    """A median, and an interval that should hold the median of another run."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(samples: Sequence[float]) -> "Estimate":
        """The interval is that of the sign test, which assumes nothing about the distribution."""
        ordered = sorted(samples)
        outside = _outliers_allowed(len(ordered))
        low, high = ordered[outside], ordered[-1 - outside]
        return Estimate(median(ordered), low / (1 + DRIFT), high * (1 + DRIFT))

    @staticmethod
    def of_ratio(above: Sequence[float], below: Sequence[float]) -> "Estimate":
        """From the rounds that both took part in."""
        return Estimate.of([a / b for a, b in zip(above, below, strict=False)])

    @property
    def margin(self) -> float:
        """The interval lies within a factor `1 + margin` of the median."""
        return max(self.high / self.median, self.median / self.low) - 1


def _outliers_allowed(count: int) -> int:
    """How many samples can be left out at each end, while the rest still enclose the median."""
    allowed = 0
    while 2 * sum(math.comb(count, k) for k in range(allowed + 2)) <= (1 - CONFIDENCE) * 2**count:
        allowed += 1
    return allowed
