"""Check options that are single values, and say what is wrong with them."""

from numbers import Integral, Real
from typing import Any

import numpy as np


def non_negative(value: Any, name: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real):
        several = name in ("l1", "l2") and np.ndim(value)
        hint = " For several penalties, use fastreg.path." if several else ""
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
    whole = isinstance(value, int | Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but it is {value!r}.")
    return int(value)


def confidence_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, but it is {level}.")


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_ | Integral) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False, but it is {value!r}.")
    return bool(value)
