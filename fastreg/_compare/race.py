"""One race: each contestant's trial, then their turns, and a record of how each did."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from fastreg._compare.contestants import KNOWN, Contestant, yardsticks
from fastreg._compare.judge import Judge
from fastreg._compare.machine import Limits, LoadMeter
from fastreg._compare.records import FIELDS, Record
from fastreg._compare.task import Task
from fastreg._compare.timing import LEAST_ROUNDS, Estimate, take_turns, turn
from fastreg._compare.trial import SkipError, Trial
from fastreg._runtime import memory
from fastreg._runtime.thread_limits import thread_count

TURN_SECONDS = 0.02
NOISY = 0.25  # the margin above which a row is too noisy to trust


@dataclass
class _Runner:
    contestant: Contestant
    trial: Trial | None = None  # none once it has been skipped, or has failed
    note: str = ""
    samples: list[float] = field(default_factory=list)  # the median call of each turn

    def guarded(self, action: Callable[[], Any]) -> Any:
        """One contestant's failure should not end the race."""
        try:
            return action()
        except (SkipError, NotImplementedError) as reason:
            self.note = f"skipped: {reason}"
        except Exception as error:
            self.note = f"failed: {type(error).__name__}: {' '.join(str(error).split())}"
        self.trial = None
        return None

    def take_turn(self) -> float:
        return self.guarded(self._timed) or np.inf

    def _timed(self) -> float | None:
        if (trial := self.trial) is None:
            return None
        if trial.changes_data:
            return median(turn(trial.call, TURN_SECONDS, lambda: (trial.own_task(),)))
        # Where an array lies can change a speed by a fifth. So each turn has its own small one.
        is_small = trial.task.bytes <= memory.CHUNK_VALUES
        given = (trial.task.copy() if is_small else trial.own_task(),)
        return median(turn(trial.call, TURN_SECONDS, lambda: given))


@dataclass
class Race:
    task: Task
    accuracy: float
    time_limit: float
    rounds: int

    def run(self, contestants: list[Contestant]) -> list[Record]:
        judge = Judge(self.task)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            runners = [self._qualified(contestant, judge) for contestant in contestants]
            baseline = self._baseline(runners, judge)
            is_extra = baseline is not None and all(baseline is not other for other in runners)
            limits = Limits.measure(self.task.bytes)
            meter = LoadMeter()
            self._time([*runners, baseline] if baseline and is_extra else runners)
        shared = dict.fromkeys(FIELDS) | self._problem() | {"busy": meter.is_busy()}
        shared["limit_seconds"] = limits.least_seconds(self.task)
        shared["machine_gb_per_second"] = limits.bytes_per_second / 1e9
        shared["machine_gflops"] = limits.flops_per_second / 1e9
        if baseline and baseline.trial:
            shared["baseline"] = baseline.contestant.name
            shared["baseline_seconds"] = median(baseline.samples)
        return [self._record(runner, baseline, shared) for runner in runners]

    def _qualified(self, contestant: Contestant, judge: Judge) -> _Runner:
        runner = _Runner(contestant)
        trial = Trial(contestant, self.task, judge, self.accuracy, self.time_limit)
        runner.trial = runner.guarded(trial.run)
        return runner

    def _baseline(self, runners: list[_Runner], judge: Judge) -> _Runner | None:
        """The first yardstick that is right, or else the first that ran, entered or not."""
        first = None
        for name in yardsticks(self.task):
            entered = (runner for runner in runners if runner.contestant.entry == name)
            runner = next(entered, None) or self._qualified(KNOWN[name], judge)
            if runner.trial and runner.trial.is_correct:
                return runner
            first = first or (runner if runner.trial else None)
        return first

    def _time(self, runners: list[_Runner]) -> None:
        """One whose trial exceeded the time limit keeps that single time."""
        quick = []
        for runner in runners:
            if runner.trial and runner.trial.seconds > self.time_limit:
                runner.samples = [runner.trial.seconds]
            elif runner.trial:
                quick.append(runner)
        turns = [runner.take_turn for runner in quick]
        samples = take_turns(turns, self.rounds, budget=self.time_limit / 2)
        for runner, own in zip(quick, samples, strict=True):
            runner.samples = own

    def _problem(self) -> Record:
        task = self.task
        return {
            "job": task.job,
            "family": task.family,
            "rows": task.X.shape[-2],
            "columns": task.X.shape[-1],
            "fits": task.count,
            "density": task.X.size / float(np.prod(task.X.shape, dtype=float)),
            "dtype": str(task.X.dtype),
            "layout": task.layout,
            "l1": float(np.min(task.l1)),
            "l2": float(np.min(task.l2)),
            "penalties": task.penalties,
            "threads": thread_count(),
        }

    def _record(self, runner: _Runner, baseline: _Runner | None, shared: Record) -> Record:
        contestant = runner.contestant
        who = {"solver": contestant.name, "library": contestant.library, "entry": contestant.entry}
        record: Record = shared | who | {"note": runner.note}
        if (trial := runner.trial) is None:
            return record
        record |= _of_trial(trial) | self._of_times(runner.samples, record["limit_seconds"])
        if contestant.effort == "passes":
            record["seconds_per_pass"] = record["seconds"] / record["passes"]
        margin = record["margin"]
        if baseline and baseline.trial:
            speedup = Estimate.of_ratio(baseline.samples, runner.samples)
            speedup = Estimate(1.0, 1.0, 1.0) if runner is baseline else speedup
            record["speedup"], record["speedup_low"], record["speedup_high"] = speedup
            margin = max(margin, speedup.margin)
        record["noisy"] = record["busy"] or margin > NOISY or len(runner.samples) < LEAST_ROUNDS
        record["note"] = _note(trial, record["noisy"])
        return record

    def _of_times(self, samples: list[float], limit_seconds: float) -> Record:
        seconds = Estimate.of(samples)
        lower, upper = np.quantile(samples, [0.25, 0.75]).tolist()
        return {
            "seconds": seconds.median,
            "margin": seconds.margin,
            "spread": (upper - lower) / seconds.median,
            "samples": samples,
            "rows_per_second": int(np.prod(self.task.X.shape[:-1])) / seconds.median,
            "gb_per_second": self.task.bytes / seconds.median / 1e9,
            "share_of_limit": limit_seconds / seconds.median,
        }


def _of_trial(trial: Trial) -> Record:
    effort = trial.contestant.effort
    return {
        "error": trial.error,
        "correct": trial.is_correct,
        "memory_bytes": trial.peak_bytes,
        "compile_seconds": trial.compile_seconds,
        **({effort: trial.effort} if effort else {}),
    }


def _note(trial: Trial, is_noisy: bool) -> str:
    notes = ["noisy"] * is_noisy + ["changes its input"] * trial.changes_data
    if not trial.is_correct:
        advice = "out of time" if trial.contestant.effort == "passes" else trial.contestant.advice
        notes.insert(0, f"WRONG: {advice}" if advice else "WRONG")
    return "; ".join(notes)
