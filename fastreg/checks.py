"""Check options, and say what is wrong with them."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from ._types import Array
from .data.convert import real_array


def non_negative(value: Any, name: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real):
        hint = (
            " For several penalties, use fastreg.path."
            if name in ("l1", "l2") and np.ndim(value)
            else ""
        )
        raise ValueError(f"{name} must be a number, but it is {value!r}.{hint}")
    if not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be finite and non-negative, but it is {value}.")
    return float(value)


def optional_positive(value: Any, name: str) -> None:
    if value is not None and non_negative(value, name) == 0:
        raise ValueError(f"{name} must be positive, but it is 0.")


def optional_count(value: Any, name: str, least: int = 0) -> int | None:
    if value is None:
        return None
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but it is {value!r}.")
    return int(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_ | Integral) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False, but it is {value!r}.")
    return bool(value)


def non_negative_array(value: Any, name: str) -> Array:
    array = np.array(real_array(value, name), float)
    if not np.all((array >= 0) & (array < np.inf)):
        raise ValueError(f"{name} must be finite and non-negative, but some are not.")
    return array


def per_column(array: Array, p: int, name: str) -> Array:
    if array.shape not in ((), (p,)):
        raise ValueError(
            f"{name} needs one value for each of the {p} columns, but has shape {array.shape}."
        )
    return np.full(p, array, float)


def bounds_pair(bounds: Any, p: int) -> tuple[Array, Array] | None:
    """The low and high bound of each column, or None if there are in effect none."""
    if bounds is None:
        return None
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (low, high), but it is {bounds!r}.")
    low, high = (
        per_column(real_array(default if side is None else side, "bounds"), p, "Each of the bounds")
        for side, default in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
        raise ValueError("bounds must have low <= high, with no NaN, and allow a finite value.")
    return (low, high) if np.isfinite(low).any() or np.isfinite(high).any() else None
