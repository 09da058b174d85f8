"""X and y from a file, for the command line."""

import glob
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fastreg._types import Array

CSV_OPTIONS = "sep", "decimal_separator", "encoding", "skip"  # as DuckDB names them
GAPS = ["", "NA", "N/A", "NaN", "nan", "null", "NULL"]
# What DuckDB calls a first column without a name, and what pandas calls its index in Parquet.
ROW_LABELS = re.compile(r"column0+|__index_level_\d+__")
MISREAD = "If the file was misread, give --skip for the lines above its header, or --decimal ,"
# One cell that is not a number, and then only separators.
PADDED_TEXT = re.compile(r'(?=.*([,;\t])\n)(?![-+.\d]+\1)("(?:[^"]|"")*"|(?:(?!\1).)*)\1+\n')
MOST_TITLE_LINES = 20
NUMBERS = re.compile(r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*")


@dataclass
class DataFile:
    """Where the data are and how to read them. A saved run keeps these."""

    data: str
    target: str | None = None  # a column's name; or for arrays, a file
    ignore: list[str] = field(default_factory=list)
    missing: str = "raise"
    csv: dict[str, Any] = field(default_factory=dict)  # any of the `CSV_OPTIONS`

    def read(self) -> tuple[Any, Array, str]:
        """X, y, and a sentence on what they were taken from."""
        file = _existing(self.data)
        if file.suffix.lower() in (".npy", ".npz"):
            return *self._read_arrays(file), f"The data are the arrays of {file.name}."
        table = self._open_table(file, named=bool(self.target))
        self._require_no_lost_lines(table, file)
        names = self._chosen_columns(table, file.name)
        values = self._numbers(table, names, file.name)
        shown = ", ".join(names[:-1][:6]) + ", ..." * (len(names) > 7)
        source = f"From {file.name}, y is {names[-1]} and X has {len(names) - 1} columns: {shown}"
        return np.ascontiguousarray(values[:, :-1]), values[:, -1].copy(), source

    def _read_arrays(self, file: Path) -> tuple[Any, Array]:
        X, y = _load(file)
        if self.target:
            other = _existing(self.target)
            if other.suffix.lower() == ".npy":
                return X, _load(other)[0]
            table = self._open_table(other, named=False)
            return X, self._numbers(table, table.columns[-1:], other.name)[:, 0]
        if y is not None:
            return X, y
        if not isinstance(X, np.ndarray) or X.ndim != 2:
            raise ValueError(f"{file.name} holds only X. Name the file of y with --target.")
        return np.array(X[:, :-1], order="K"), X[:, -1].copy()

    def _open_table(self, file: Path, named: bool) -> Any:
        """If a column is `named`, the file must have a header, even one that is all numbers."""
        import duckdb

        pattern = glob.escape(str(file))  # DuckDB would take brackets and stars for wildcards
        try:
            if file.suffix.lower() in (".parquet", ".pq"):
                return duckdb.read_parquet(pattern)
            options = {name: self.csv[name] for name in CSV_OPTIONS if name in self.csv}
            options |= {"nullstr": GAPS, "sample_size": -1} | ({"header": True} if named else {})
            if title_lines := _padded_title_lines(file):
                options.setdefault("skip", title_lines)
            if options.get("decimal_separator") == ",":
                options.setdefault("sep", "\t" if file.suffix.lower() == ".tsv" else ";")
            listed = ", ".join(f"{name} = ${name}" for name in options)
            return duckdb.sql(
                f"FROM read_csv($file, {listed})", params={"file": pattern, **options}
            )
        except duckdb.Error as error:
            cause = " ".join(str(error).split("Possible")[0].split())
            way_out = " If it is not UTF-8, give its --encoding." * ("unicode" in cause)
            raise ValueError(f"{file.name} cannot be read as a table. {cause}{way_out}") from error

    def _require_no_lost_lines(self, table: Any, file: Path) -> None:
        """DuckDB passes over a title. If it then finds no header, it has passed over that too."""
        if table.columns[0].rstrip("0") != "column" or not table.columns[-1].startswith("column"):
            return
        with file.open("rb") as stream:
            lines = sum(1 for line in stream if line.strip() and not line.startswith(b"#"))
        if lines > len(table) and not self.csv.keys() & {"skip", "encoding"}:
            raise ValueError(
                f"Line 1 of {file.name} does not fit the {len(table.columns)} columns of the rest. "
                f"A header must name every column, row labels too. {MISREAD}"
            )

    def _chosen_columns(self, table: Any, file: str) -> list[str]:
        """Those of X, and then the target."""
        names: list[str] = table.columns
        if len(names) < 2:
            raise ValueError(_why_one_column(table, file))
        has_header = not all(name.startswith("column") for name in names)
        names = [name for name in names if not (has_header and ROW_LABELS.fullmatch(name))]
        for name in [self.target] * bool(self.target) + self.ignore:
            if name not in names:
                listed = ", ".join(names[:30])
                raise ValueError(f"{file} has no column {name!r}. It has {listed}. {MISREAD}")
        kept = [name for name in names if name not in self.ignore]
        target = self.target or (kept or names)[-1]
        return [*(name for name in kept if name != target), target]

    def _numbers(self, table: Any, names: list[str], file: str) -> Array:
        kinds = dict(zip(table.columns, map(str, table.types), strict=True))
        found = table.select(", ".join(map(_quoted, names))).fetchnumpy()
        for name in names:
            if not NUMBERS.fullmatch(kinds[name]):
                raise ValueError(_why_not_numbers(found[name], name, file))
        dtype = np.float32 if {kinds[name] for name in names} == {"FLOAT"} else float
        values = np.column_stack([np.ma.filled(found[n].astype(dtype), np.nan) for n in names])
        gaps = np.isnan(values)
        # Spreadsheets write empty rows, which are no data.
        is_kept = ~(gaps.any(axis=1) if self.missing == "drop" else gaps.all(axis=1))
        for row, column in np.argwhere(~np.isfinite(values) & is_kept[:, None])[:1]:
            raise ValueError(
                f"Column {names[column]!r} of {file} has no finite number in row {row + 1}. "
                "To leave out the rows that have a gap, add --missing drop."
            )
        return np.asarray(values[is_kept])


def _existing(name: str) -> Path:
    if not (file := Path(name)).is_file():
        raise ValueError(f"There is no file {name}.")
    return file.resolve()


def _padded_title_lines(file: Path) -> int:
    """A spreadsheet pads a title with separators, and DuckDB would take that for the header."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        for count, line in enumerate(islice(stream, MOST_TITLE_LINES)):
            if not PADDED_TEXT.fullmatch(line):
                return count
    return 0


def _load(file: Path) -> tuple[Any, Array | None]:
    """X, and y if the file has it too."""
    from scipy.sparse import load_npz

    try:
        loaded = np.load(file)
        arrays = {"X": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError) as error:  # NumPy's own message advises unpickling it
        raise ValueError(
            f"{file.name} does not hold arrays of numbers in NumPy's format."
        ) from error
    if "format" in arrays:
        return load_npz(file), None
    if "X" not in arrays:
        raise ValueError(f"{file.name} must hold arrays named X and y, not {', '.join(arrays)}.")
    return arrays["X"], arrays.get("y")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _why_one_column(table: Any, file: str) -> str:
    """Where the lines differ in length, DuckDB takes each for a single value."""
    lines = [table.columns[0], *(str(line) for (line,) in table.fetchall())]
    separator = max(",;\t|", key=lines[len(lines) // 2].count)
    counts = [line.count(separator) + 1 for line in lines]
    usual = Counter(counts).most_common(1)[0][0]
    for at in range(counts.index(usual), len(lines)):
        if counts[at] != usual:
            found = f"{counts[at]} values where the others have {usual}"
            return f"Line {at + 1} of {file} has {found}: {lines[at][:60]!r}."
    return f"{file} needs a column of X and one of y. If it has them, give its --separator."


def _why_not_numbers(values: Array, name: str, file: str) -> str:
    way_out = f"Mend the file, or leave the column out with --ignore {name!r}."
    for row, value in enumerate(values.tolist(), 1):
        try:
            float(value if value is not None else 0)
        except (ValueError, TypeError):
            if re.fullmatch(r"[-\d]+[,;][-\d,;]+", str(value)):
                way_out = "If the file has decimal commas, add --decimal ,"
            elif row <= 3:
                way_out += f" {MISREAD}"
            found = f"{str(value)!r} in row {row}"
            return f"Column {name!r} of {file} has {found}, which is not a number. {way_out}"
    return f"Column {name!r} of {file} does not hold numbers. {way_out}"
