"""The times of rows, and spans of time such as "30D"."""

import re
from datetime import date, timedelta
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.convert import real_array, require_unmasked
from fastreg._data.kinds import is_frame, library_of, unwrapped
from fastreg._inputs.distinct import MISSING, distinct, is_present
from fastreg._types import Array

# By NumPy's name of each unit. Months and years have no fixed length.
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
NANOSECONDS |= {"D": 24 * NANOSECONDS["h"], "W": 168 * NANOSECONDS["h"]}
# Text has no unit "m", by which some mean minutes and others months.
_UNITS = {unit: unit for unit in NANOSECONDS if unit != "m"} | {
    "min": "m",
    "H": "h",
    "d": "D",
    "w": "W",
}
_PART = rf"(\d+)\s*({'|'.join(_UNITS)})\s*"


class Times(NamedTuple):
    values: Array  # numbers, datetime64 or timedelta64
    is_missing: Array

    @property
    def are_dates(self) -> bool:
        return self.values.dtype.kind in "mM"

    @property
    def ticks(self) -> Array:
        """As int64 where that is exact, and otherwise as float64."""
        if self.are_dates:
            return self.values.view(np.int64)
        return self.values.astype(float if self.values.dtype.kind == "f" else np.int64, copy=False)

    def with_gaps(self) -> Array:
        """A copy of the values, with NaN where they are missing."""
        hides_gaps = self.values.dtype.kind in "iu" and self.is_missing.any()
        return np.where(self.is_missing, np.nan, self.values) if hides_gaps else self.values.copy()

    def span(self, given: Any, name: str) -> Any:
        """The ticks in a span, exactly."""
        if is_duration(given) != self.are_dates:
            wanted = 'a duration, such as "30D"' if self.are_dates else "a number"
            raise ValueError(
                f"With times of type {self.values.dtype}, {name} must be {wanted}, "
                f"but it is {given!r}. For a count of rows, leave times out."
            )
        ticks = given
        if self.are_dates:
            ticks = Fraction(_nanoseconds(given, name), _tick(self.values.dtype))
        if isinstance(ticks, bool) or not (isinstance(ticks, Real) and 0 < float(ticks) < np.inf):
            raise ValueError(f"{name} must be positive and finite, but it is {given!r}.")
        return ticks


def is_duration(value: Any) -> bool:
    """Any object of pandas that is given as a span is a Timedelta or an offset."""
    return isinstance(value, str | timedelta | np.timedelta64) or library_of(value) == "pandas"


def _tick(dtype: Any) -> int:
    unit, count = np.datetime_data(dtype)
    return NANOSECONDS[unit] * count


def _nanoseconds(given: Any, name: str) -> int:
    """As an integer of Python, which cannot overflow."""
    duration = getattr(given, "asm8", given)  # a Timedelta of pandas keeps nanoseconds there
    duration = np.timedelta64(duration) if isinstance(duration, timedelta) else duration
    if isinstance(duration, np.timedelta64) and np.datetime_data(duration.dtype)[0] in NANOSECONDS:
        return int(duration.astype(np.int64)) * _tick(duration.dtype)
    text = getattr(given, "freqstr", given)  # that of an offset of pandas leaves out a count of one
    text = f"1{text}" if text is not given and not text[0].isdigit() else text
    if not (isinstance(text, str) and re.fullmatch(f"({_PART})+", text)):
        raise ValueError(
            f'{name} must be a duration such as "30D" or "1h30min", in W, D, h, min, s, ms, us or '
            f"ns, but it is {given!r}. Months and years have no fixed length, so count their days."
        )
    return sum(int(count) * NANOSECONDS[_UNITS[unit]] for count, unit in re.findall(_PART, text))


def are_dates(index: Any) -> bool:
    """Whether an index of pandas holds dates, periods or elapsed times."""
    return index is not None and index.inferred_type in (
        "datetime64",
        "timedelta64",
        "period",
        "date",
    )


def as_times(given: Any, n: int) -> Times:
    """Times with a zone are taken in UTC, and a period is taken at its start."""
    given = unwrapped(given)
    require_unmasked(given, "times")
    if is_frame(given) and given.shape[1] == 1:
        given = given[given.columns[0]]
    values = _plain(given)
    if values.shape != (n,):
        raise ValueError(
            f"times must have a value for each of the {n} rows, but its shape is {values.shape}."
        )
    if values.dtype.kind in "mM":
        values = values.astype("M8[D]") if np.datetime_data(values.dtype)[0] in "YM" else values
        return Times(values, np.isnat(values))
    has_gaps = values.dtype == object or (values.dtype.kind == "f" and np.isnan(values).any())
    if has_gaps and library_of(given) in ("pandas", "polars", "pyarrow"):
        present, codes = distinct(given)  # a gap would turn large integers into rounded floats
        if present.dtype.kind in "iu" and len(present):
            return Times(present[codes], codes == MISSING)
    values = real_array(values, "times, unless they are dates,")
    if np.isinf(values).any():
        raise ValueError("times contains infinity.")
    return Times(values, np.isnan(values))


def _plain(given: Any) -> Array:
    """An array, with any dates as datetime64."""
    if library_of(given) == "pandas":
        array = getattr(given, "array", given)
        array = array.to_timestamp() if hasattr(array, "to_timestamp") else array
        if array.dtype.kind == "M" and getattr(array, "tz", None) is not None:
            array = array.tz_convert(None)
        given = array
    values = np.asarray(given)
    if values.dtype == object and any(isinstance(value, date) for value in values.flat):
        return np.array([_in_utc(value) for value in values], "M8[us]")
    return values


def _in_utc(moment: Any) -> Any:
    if not is_present(moment):
        return None
    has_zone = getattr(moment, "tzinfo", None) is not None
    return moment.replace(tzinfo=None) - moment.utcoffset() if has_zone else moment
