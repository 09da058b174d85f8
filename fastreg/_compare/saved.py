"""A comparison on disk: a JSON list, or a CSV table, of records that each repeat the run's fields.

Format 1, from version 0.1, has fewer fields, and of the run's only the machine.
"""

import csv
import json
import math
from pathlib import Path
from typing import Any

from fastreg._compare.contestants import KNOWN
from fastreg._compare.records import FIELDS, Record

FORMAT = 2
RUN_FIELDS = {"machine": str, "date": str, "versions": dict, "settings": dict}
_TYPES = FIELDS | RUN_FIELDS | {"format": int}
_REQUIRED = "solver", "rows", "columns", "density", "dtype", "layout", "threads", "seconds"
# A spreadsheet runs a cell that starts with one of these as a formula, unless a quote comes first.
_UNSAFE_STARTS = "=", "+", "-", "@", "\t", "\r", "'"


def require_suffix(file: Path) -> None:
    if file.suffix.lower() not in (".json", ".csv"):
        raise ValueError(f"A comparison is saved as .json or .csv, not as {file.name!r}.")


def write(file: Path, records: list[Record], run: dict[str, Any]) -> None:
    require_suffix(file)
    rows = [{**record, **run, "format": FORMAT} for record in records]
    if file.suffix.lower() == ".json":
        # JSON has no infinity, which is the error of an answer that is not finite.
        finite = [row | {"error": None} if row["error"] == math.inf else row for row in rows]
        lines = ",\n".join(map(json.dumps, finite))
        file.write_text(f"[\n{lines}\n]\n", encoding="utf-8")
        return
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(rows[0] if rows else _TYPES))
        writer.writeheader()
        writer.writerows({name: _to_cell(value) for name, value in row.items()} for row in rows)


def read(file: Path) -> tuple[list[Record], dict[str, Any]]:
    """The records in today's format, and the fields of the run."""
    require_suffix(file)
    try:
        rows = _read_rows(file)
        missing = {name for row in rows for name in _REQUIRED if name not in row}
    except (ValueError, TypeError, csv.Error) as error:
        raise ValueError(f"{file} is not a saved comparison: {error}") from error
    if missing or not rows:
        lacks = f"the field {min(missing)!r}" if missing else "records"
        raise ValueError(f"{file} is not a saved comparison: it lacks {lacks}.")
    if rows[0].get("format", 1) > FORMAT:
        raise ValueError(f"{file} was saved by a later version of fastreg. Upgrade to read it.")
    run: dict[str, Any] = {"machine": "", "date": None, "versions": {}, "settings": {}}
    return [upgraded(row) for row in rows], {name: rows[0].get(name, run[name]) for name in run}


def _read_rows(file: Path) -> list[dict[str, Any]]:
    with file.open(newline="", encoding="utf-8-sig") as stream:
        if file.suffix.lower() == ".json":
            return [{**row} for row in json.load(stream)]
        return [
            {name: _from_cell(cell, name, "format" in row) for name, cell in row.items()}
            for row in csv.DictReader(stream)
        ]


def upgraded(row: dict[str, Any]) -> Record:
    """A saved row of any format as today's record."""
    own = {name: value for name, value in row.items() if name not in (*RUN_FIELDS, "format")}
    record: Record = dict.fromkeys(FIELDS) | own
    if record["seconds"] is not None and record["error"] is None:
        record["error"] = math.inf
    if "job" not in row:  # format 1
        record |= {"job": "fit", "family": "gaussian", "fits": 1}
        if known := KNOWN.get(record["solver"]):
            record |= {"library": known.library, "entry": known.entry}
    return record


def _to_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(_UNSAFE_STARTS) else value


def _from_cell(cell: str, name: str, is_escaped: bool) -> Any:
    kind = _TYPES.get(name, str)
    if cell == "" and name not in ("note", "solver"):
        return None
    if kind is str:
        return cell.removeprefix("'") if is_escaped else cell
    if kind is bool:
        return cell.lower() == "true"
    if kind is int:
        return int(float(cell))
    return float(cell) if kind is float else json.loads(cell)
