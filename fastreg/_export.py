"""Results as pandas or Polars frames."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any


def column_names(names: Sequence[Any] | None, count: int, prefix: str = "x") -> tuple[Any, ...]:
    return tuple(names or [f"{prefix}{at}" for at in range(count)])


def as_frame(
    own: Mapping[Any, Any], named: Mapping[Any, Any], backend: str, last: Mapping[str, Any] = {}
) -> Any:
    """A frame of our `own` columns, those `named` by the user, and ours that come `last`.

    Ours give way in a clash.
    """
    if backend not in ("pandas", "polars"):
        raise ValueError(f'backend must be "pandas" or "polars", but it is {backend!r}.')
    as_name = str if backend == "polars" else lambda name: name  # Polars takes only text
    named = {as_name(name): values for name, values in named.items()}
    columns: dict[Any, Any] = {}
    for ours, theirs in ((own, named), (last, {})):
        for name, values in ours.items():
            name = as_name(name)
            while name in named or name in columns:
                name = f"{name}_"
            columns[name] = values
        columns |= theirs
    return import_module(backend).DataFrame(columns)


def labelled_rows(terms: Sequence[Any], columns: Mapping[Any, Any], backend: str) -> Any:
    """A frame with a row for each term. The terms are its index, or in Polars its first column."""
    if backend != "pandas":
        return as_frame({"term": [str(term) for term in terms]}, columns, backend)
    index = import_module("pandas").Index(terms, name="term", tupleize_cols=False)
    return as_frame({}, columns, backend).set_axis(index)
