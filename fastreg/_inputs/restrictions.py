"""The linear restrictions of an F test, from names or from a matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastreg._data.convert import real_array
from fastreg._data.kinds import is_frame, is_pandas
from fastreg._inputs.categories import dummy_names
from fastreg._inputs.labels import is_plain, positions
from fastreg._types import Array

UNKNOWN = "The table has no coefficients with these names"


def as_restrictions(given: Any, terms: tuple[str, ...], fit: Any) -> Array:
    """A row for each restriction, with an item for each of the table's terms."""
    if isinstance(given, str):
        given = [given]
    if (
        terms.count("intercept") > 1
        and isinstance(given, Mapping | list | tuple)
        and any(type(item) is str and item == "intercept" for item in given)
    ):
        raise ValueError('A column is named "intercept" too. Give the restrictions as a matrix.')
    if is_pandas(given) and is_frame(given) and not is_plain(given.columns):
        given = given.to_dict("records")
    elif is_pandas(given) and given.ndim == 1 and given.dtype.kind in "fiub":
        given = given.to_numpy() if is_plain(given.index) else given.to_dict()
    if isinstance(given, Mapping):
        given = [given]
    items = list(given) if hasattr(given, "__iter__") else []
    if items and all(isinstance(item, Mapping) for item in items):
        R = np.array([_combination(item, terms) for item in items])
    elif any(isinstance(item, str) for item in items):
        R = _of_names(items, terms, fit)
    else:
        R = np.atleast_2d(real_array(given, "restrictions")).astype(float)
    if R.ndim != 2 or R.shape[1] != len(terms) or len(R) == 0:
        raise ValueError(
            f"restrictions must be names as text, or a matrix with a column for each of the "
            f"table's {len(terms)} rows, any intercept included. Its shape is {R.shape}."
        )
    if not (np.isfinite(R).all() and R.any(axis=1).all()):
        raise ValueError("Each of the restrictions must be finite, and not all zeros.")
    return R


def _combination(factors: Mapping[Any, Any], terms: tuple[str, ...]) -> Array:
    row = np.zeros(len(terms))
    row[positions(list(map(str, factors)), terms, UNKNOWN)] = list(factors.values())
    return row


def _of_names(names: list[Any], terms: tuple[str, ...], fit: Any) -> Array:
    """A category column stands for all its dummies."""
    members: dict[str, list[str]] = {}
    for dummy, column in dummy_names(fit.levels).items():
        members.setdefault(str(column), []).append(dummy)
    present = set(terms)
    wanted = []
    for name in map(str, names):
        wanted += [term for term in members[name] if term in present] if name in members else [name]
    if not wanted:
        raise ValueError(f"{names} have only a reference level, so there is nothing to test.")
    R = np.zeros((len(wanted), len(terms)))
    R[np.arange(len(wanted)), positions(wanted, terms, UNKNOWN)] = 1.0
    return R


def as_values(given: Any, R: Array) -> Array:
    """What each restriction is said to equal. Restrictions that repeat others must agree."""
    values = real_array(given, "value").astype(float)
    if values.shape not in ((), (len(R),)) or not np.isfinite(values).all():
        raise ValueError(
            f"value must be a finite number, or one for each of {len(R)} restrictions."
        )
    values = np.broadcast_to(values, len(R))
    if values.any() and not np.allclose(
        R @ np.linalg.lstsq(R, values)[0], values, 0, 1e-8 * abs(values).max()
    ):
        raise ValueError(
            "The restrictions contradict each other, so no coefficients meet them all."
        )
    return values
