"""`fastreg.Comparison`: the records of a run, with what is needed to repeat it."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fastreg._compare import machine, saved, tables
from fastreg._compare.changes import Changes, changes_between
from fastreg._compare.records import Record, by_problem


class Comparison(list[Record]):
    """A list of records, one for each problem and solver. It prints as a table for each problem.

    Attributes
    ----------
    machine : str
        The processor, BLAS kernel and thread count.
    date : str or None
        When the run began, in ISO format.
    versions : dict
        Those of Python, fastreg and the other libraries that ran.
    settings : dict
        The options that no record shows, such as ``accuracy``, ``time_limit`` and ``rounds``.

    A file saved by version 0.1 has only the machine.
    """

    def __init__(self, records: Iterable[Record] = (), **settings: Any) -> None:
        super().__init__(records)
        self.machine: str = machine.description()
        self.date: str | None = datetime.now(UTC).isoformat(timespec="seconds")
        self.versions: dict[str, str] = {}
        self.settings = settings

    @property
    def accuracy(self) -> float | None:
        """The error up to which an answer counts as right."""
        return self.settings.get("accuracy")

    def __repr__(self) -> str:
        heading = f"{self.machine}\n{tables.legend(self.accuracy)}"
        return "\n\n".join([heading, *map(tables.race_table, by_problem(self).values())])

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the records, each with the machine, date, versions and settings.

        Parameters
        ----------
        file : path
            Ending in ``.json`` or ``.csv``.
        """
        saved.write(Path(file), self, {name: getattr(self, name) for name in saved.RUN_FIELDS})

    @staticmethod
    def load(file: str | os.PathLike[str]) -> "Comparison":
        """Read a run that any version of fastreg has saved.

        Parameters
        ----------
        file : path
            Ending in ``.json`` or ``.csv``.

        Returns
        -------
        Comparison
        """
        records, run = saved.read(Path(file))
        comparison = Comparison(records)
        vars(comparison).update(run)
        return comparison

    def against(self, old: "Comparison | str | os.PathLike[str]") -> Changes:
        """Find how each time has changed since an earlier run.

        Parameters
        ----------
        old : Comparison or path
            The earlier run, or the file that it was saved to.

        Returns
        -------
        Changes
            A record for each problem and solver that both runs have.
        """
        old = old if isinstance(old, Comparison) else Comparison.load(old)
        notes = [f"The old run was on another machine: {old.machine}"] * (
            _hardware(old) != _hardware(self)
        )
        for name, before in old.versions.items():
            if self.versions.get(name, before) != before:
                notes.append(f"{name} was {before}, and is now {self.versions[name]}.")
        checksums = {run.settings.get("checksum") for run in (old, self)}
        if old.settings and self.settings and len(checksums) > 1:
            notes.append("The two runs had different data.")
        return changes_between(old, self, notes)


def _hardware(run: Comparison) -> str:
    return run.machine.partition("; NumPy")[0]
