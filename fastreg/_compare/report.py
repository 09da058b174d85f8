"""The records of a race, and how they print and save."""

import csv
import json
import os
import platform
from itertools import groupby
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

from fastreg._runtime.thread_limits import thread_count

Record = dict[str, Any]


def machine() -> str:
    """One line on the processor, the BLAS and the threads."""
    found = (info for info in threadpool_info() if info["user_api"] == "blas")
    blas = {f"{info['internal_api']} {info.get('architecture', '')}".strip() for info in found}
    return (
        f"{platform.system()} {platform.machine()}, {get_host_cpu_name()}, {os.cpu_count()} CPUs; "
        f"BLAS: {', '.join(sorted(blas)) or 'unknown'}; {thread_count()} threads; "
        f"NumPy {np.__version__}, Numba {numba.__version__}"
    )


def _duration(seconds: float) -> str:
    scale, unit = (
        (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 9.995e-4 else (1e6, "us")
    )
    return f"{seconds * scale:.3g} {unit}"


_COLUMNS: dict[str, tuple[str, Any]] = {
    "time": ("seconds", _duration),
    "spread": ("spread", "{:.0%}".format),
    "rows/s": ("rows_per_second", "{:.2e}".format),
    "GB/s": ("gb_per_second", "{:.2f}".format),
    "speed-up": ("speedup", "{:.2f}x".format),
    "error": ("error", "{:.0e}".format),
    "passes": ("passes", str),
    "per pass": ("seconds_per_pass", _duration),
    "compile": ("compile_seconds", lambda seconds: f"{seconds:.2f} s" if seconds >= 0.005 else ""),
}


def problem_label(record: Record) -> str:
    """Everything about a record's problem but its shape."""
    penalties = "".join(f", {name}={record[name]:g}" for name in ("l1", "l2") if record[name])
    density = f", density {record['density']:.2g}" if record["density"] < 1 else ""
    return f"{record['dtype']}, {record['layout']}{density}{penalties}, {record['threads']} threads"


def _table(records: list[Record]) -> list[str]:
    rows = [["solver", *_COLUMNS, ""]]
    for record in records:
        cells = (
            "" if record[key] is None else show(record[key]) for key, show in _COLUMNS.values()
        )
        rows.append([record["solver"], *cells, record["note"]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), note]).rstrip()
        for name, *cells, note in rows
    ]


class Comparison(list[Record]):
    """A list of records, one for each problem and solver. It prints as a table.

    Attributes
    ----------
    machine : str
        The processor, BLAS kernel and thread count.
    accuracy : float
        The error up to which an answer counts as right.
    """

    def __init__(self, accuracy: float) -> None:
        super().__init__()
        self.machine, self.accuracy = machine(), accuracy

    def __repr__(self) -> str:
        lines = [
            self.machine,
            f"Iterative solvers are timed to an error of {self.accuracy:g}; "
            "a larger one is marked WRONG.",
        ]
        for (n, p, label), group in groupby(
            self, lambda r: (r["rows"], r["columns"], problem_label(r))
        ):
            records = list(group)
            over = f"; speed-up over {records[0]['baseline']}" if records[0]["baseline"] else ""
            lines += ["", f"{n:,} x {p:,}, {label}{over}", *_table(records)]
        return "\n".join(lines)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the records.

        Parameters
        ----------
        file : path
            Ending in ``.json`` or ``.csv``.
        """
        path = Path(file)
        records = [{**record, "machine": self.machine} for record in self]
        if path.suffix == ".json":
            finite = [
                {key: None if value == np.inf else value for key, value in r.items()}
                for r in records
            ]
            path.write_text(json.dumps(finite, indent=1), encoding="utf-8")
        elif path.suffix == ".csv":
            with path.open("w", newline="", encoding="utf-8") as stream:
                writer = csv.DictWriter(stream, list(records[0]))
                writer.writeheader()
                writer.writerows(records)
        else:
            raise ValueError(f"Results are saved as .json or .csv, not as {path.name!r}.")
