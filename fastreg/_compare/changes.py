"""How the times of one run differ from those of an older one.

A time has *clearly* changed only if three things hold. The two runs' intervals do not meet. The gap
between them is large. And the baseline's time, which moves with the machine, does not explain it.
"""

from collections.abc import Iterable

from fastreg._compare import tables
from fastreg._compare.records import Record, by_problem, problem_label
from fastreg._compare.timing import DRIFT

CLEAR = 1.15  # the least gap between the intervals, as a factor
CLEAR_IF_BUSY = 3.0  # other programs slow some solvers far more than others
MARGIN_OF_FORMAT_1 = 0.15  # by which its times moved between quiet runs
VERDICTS = "slower", "now wrong", "not timed", "faster", "unclear", "same"  # in the order shown


class Changes(list[Record]):
    """A list of records from `Comparison.against`, with the slowdowns first. It prints as a table.

    Each record has the ``problem``, ``solver`` and ``library``; ``old_seconds`` and ``seconds``;
    their ``ratio``, new over old, between ``ratio_low`` and ``ratio_high``; the baseline's own
    ratio as ``baseline_ratio``; and a ``verdict``.

    Attributes
    ----------
    notes : list of str
        What else differs between the runs, such as the machine or a version.
    """

    def __init__(self, records: Iterable[Record], notes: list[str]) -> None:
        super().__init__(sorted(records, key=lambda record: VERDICTS.index(record["verdict"])))
        self.notes = notes

    @property
    def slowed(self) -> bool:
        """Whether one of fastreg's solvers is clearly slower."""
        return any(r["verdict"] == "slower" and r["library"] == "fastreg" for r in self)

    def __repr__(self) -> str:
        verdict = (
            "fastreg has clearly slowed." if self.slowed else "fastreg has not clearly slowed."
        )
        lines = [verdict, *self.notes]
        problems = dict.fromkeys(record["problem"] for record in self)
        for problem in problems:
            rows = [_row(record) for record in self if record["problem"] == problem]
            header = ["solver", "old", "new", "new/old", "interval", ""]
            lines += ["", problem, *tables.aligned([header, *rows])]
        return "\n".join(lines)


def _row(change: Record) -> list[str]:
    times = (change[name] for name in ("old_seconds", "seconds"))
    cells = [change["solver"], *(tables.duration(time) if time else "" for time in times)]
    if change["ratio"] is None:
        return [*cells, "", "", change["verdict"]]
    interval = tables.interval(change["ratio_low"], change["ratio_high"])
    return [*cells, f"{change['ratio']:.2f}x", interval, change["verdict"]]


def changes_between(old: list[Record], new: list[Record], notes: list[str]) -> Changes:
    earlier = by_problem(old)
    changes = []
    for problem, records in by_problem(new).items():
        before = {record["solver"]: record for record in earlier.get(problem, [])}
        machine = _baseline_ratio(list(before.values()), records)
        paired = (record for record in records if record["solver"] in before)
        changes += [_change(before[record["solver"]], record, machine) for record in paired]
    if not changes:
        examples = (next(iter(by_problem(run)), "nothing") for run in (old, new))
        raise ValueError(
            "The runs have no problem and solver in common. The old one starts with "
            '"{}", and the new one with "{}".'.format(*examples)
        )
    compared = {(change["problem"], change["solver"]) for change in changes}
    if left := [r["solver"] for r in old if (problem_label(r), r["solver"]) not in compared]:
        names = ", ".join(dict.fromkeys(left))
        notes = [*notes, f"{len(left)} of the {len(old)} old rows were not run again: {names}."]
    if any(record["busy"] for record in [*old, *new]):
        notes = [*notes, f"The machine was busy, so only a factor of {CLEAR_IF_BUSY:g} counts."]
    return Changes(changes, notes)


def _baseline_ratio(old: list[Record], new: list[Record]) -> float | None:
    """Its new time over its old, if both runs timed the same one."""
    if not old or old[0]["baseline"] != new[0]["baseline"]:
        return None
    before, after = _baseline_seconds(old), _baseline_seconds(new)
    return after / before if before and after else None


def _baseline_seconds(records: list[Record]) -> float | None:
    entered = (record["seconds"] for record in records if record["solver"] == record["baseline"])
    return next(entered, records[0]["baseline_seconds"])


def _change(old: Record, new: Record, machine: float | None) -> Record:
    change = {
        "problem": problem_label(new),
        "solver": new["solver"],
        "library": new["library"],
        "old_seconds": old["seconds"],
        "seconds": new["seconds"],
        **dict.fromkeys(["ratio", "ratio_low", "ratio_high"]),
        "baseline_ratio": machine,
    }
    if not (old["seconds"] and new["seconds"]):
        return change | {"verdict": "not timed" if old["seconds"] or new["seconds"] else "same"}
    ratio = new["seconds"] / old["seconds"]
    width = (1 + _margin(old)) * (1 + _margin(new))
    change |= {"ratio": ratio, "ratio_low": ratio / width, "ratio_high": ratio * width}
    is_baseline = new["solver"] == new["baseline"]
    clear = CLEAR_IF_BUSY if old["busy"] or new["busy"] else CLEAR
    verdict = _verdict(ratio / width, ratio * width, 1.0 if is_baseline else machine or 1.0, clear)
    is_broken = old["correct"] and not new["correct"] and verdict != "slower"
    return change | {"verdict": "now wrong" if is_broken else verdict}


def _margin(record: Record) -> float:
    if record["margin"] is None:
        return float(max(record["spread"] or 0.0, MARGIN_OF_FORMAT_1))
    return float(max(record["margin"], DRIFT))


def _verdict(low: float, high: float, machine: float, clear: float) -> str:
    if low / max(machine, 1.0) > clear:
        return "slower"
    if high / min(machine, 1.0) < 1 / clear:
        return "faster"
    return "same" if low <= 1 <= high else "unclear"
