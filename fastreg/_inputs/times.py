"""The times of rows, and spans of time such as "30D"."""

import re
from datetime import date, timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.convert import real_array, require_unmasked
from fastreg._data.kinds import is_frame, unwrapped
from fastreg._types import Array

# A lone "M" is left out: pandas reads it as months, which have no fixed length.
_UNITS: dict[str, Any] = {
    "W": "W",
    "w": "W",
    "D": "D",
    "d": "D",
    "h": "h",
    "H": "h",
    "min": "m",
    "m": "m",
}
_UNITS |= {unit: unit for unit in ("s", "ms", "us", "ns")}
_PART = rf"(\d+)\s*({'|'.join(sorted(_UNITS, key=len, reverse=True))})\s*"


class Times(NamedTuple):
    values: Array  # as given: numbers, datetime64 or timedelta64

    @property
    def are_dates(self) -> bool:
        return self.values.dtype.kind in "mM"

    @property
    def is_missing(self) -> Array:
        return np.asarray(self.values != self.values)

    @property
    def ticks(self) -> Array:
        """As int64 where that is exact, and otherwise as float64."""
        if self.are_dates:
            return self.values.view(np.int64)
        return self.values.astype(float if self.values.dtype.kind == "f" else np.int64, copy=False)

    def span(self, given: Any, name: str) -> Any:
        """The ticks in a span. Whole ticks are counted exactly, and a part of one as a fraction."""
        if is_duration(given) != self.are_dates:
            wanted = 'a duration, such as "30D"' if self.are_dates else "a number"
            raise ValueError(
                f"With times of type {self.values.dtype}, {name} must be {wanted}, "
                f"but it is {given!r}. For a count of rows, leave times out."
            )
        if self.are_dates:
            duration = _as_duration(given, name)
            tick = np.array(1, self.values.dtype.str.replace("M8", "m8"))[()]
            given = (
                int(duration // tick) + float(duration % tick / tick)
                if duration % tick
                else int(duration // tick)
            )
        if isinstance(given, bool) or not (isinstance(given, Real) and 0 < float(given) < np.inf):
            raise ValueError(f"{name} must be positive and finite, but it is {given!r}.")
        return given


def is_duration(value: Any) -> bool:
    return isinstance(value, str | timedelta | np.timedelta64)


def _as_duration(given: Any, name: str) -> Any:
    if not isinstance(given, str):
        return np.timedelta64(getattr(given, "asm8", given))  # pandas keeps nanoseconds there
    if not re.fullmatch(f"({_PART})+", given):
        raise ValueError(
            f'{name} must be a duration such as "30D" or "1h30min", in W, D, h, min, s, ms, us or '
            f"ns, but it is {given!r}. Months and years have no fixed length, so count their days."
        )
    return sum(np.timedelta64(int(count), _UNITS[unit]) for count, unit in re.findall(_PART, given))


def as_times(given: Any, n: int) -> Times:
    """Times with a zone are taken in UTC."""
    given = unwrapped(given)
    require_unmasked(given, "times")
    if getattr(getattr(given, "dtype", None), "kind", None) == "M" and hasattr(given, "isna"):
        unit = getattr(given.dtype, "unit", None)  # a type of pandas, perhaps with a zone
        given = given.to_numpy(f"M8[{unit}]" if unit else None, na_value=np.datetime64("NaT"))
    values = np.asarray(given)
    values = values[:, 0] if is_frame(given) and values.shape[1] == 1 else values
    if values.shape != (n,):
        raise ValueError(
            f"times must have a value for each of the {n} rows, but its shape is {values.shape}."
        )
    if values.dtype == object and any(isinstance(value, date) for value in values):
        values = np.array([_in_utc(value) for value in values], "M8[us]")
    if values.dtype.kind not in "mM":
        values = real_array(values, "times, unless they are dates,")
        if np.isinf(values).any():
            raise ValueError("times contains infinity.")
    elif np.datetime_data(values.dtype)[0] in "YM":
        values = values.astype("M8[D]")
    return Times(values)


def _in_utc(moment: Any) -> Any:
    if moment is None or moment != moment:
        return None
    offset = moment.utcoffset() if getattr(moment, "tzinfo", None) else None
    return moment if offset is None else moment.replace(tzinfo=None) - offset
