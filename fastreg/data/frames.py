"""Data frames, through narwhals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import memory
from .._types import Array
from .convert import rounding_of


def is_frame(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(type(value), "columns")


def read_frame(
    frame: Any, name: str, columns: Sequence[Any] | None = None
) -> tuple[Array, tuple[Any, ...], Array]:
    """The values, names and rounding of the columns; of `columns`, in their order, if given."""
    import narwhals as nw

    try:
        table = nw.from_native(frame, eager_only=True)
    except TypeError as error:
        raise ValueError(f"{name} must be an in-memory data frame or an array: {error}") from error
    if columns is not None and list(columns) != table.columns:
        present = {label: at for at, label in enumerate(table.columns)}
        if missing := [label for label in columns if label not in present]:
            raise ValueError(f"{name} lacks columns that the model was fitted on: {missing[:10]}.")
        table = table[:, [present[label] for label in columns]]
    schema = table.schema
    kind, *others = set(schema.values()) or [nw.Float64]
    if not others and kind.is_numeric() and kind not in (nw.Int128, nw.UInt128):
        values = table.to_numpy()
        if values.dtype != object:
            return values, tuple(schema), np.full(len(schema), rounding_of(values.dtype))
    way_out = "Pass a SciPy matrix if it is sparse, or else chunks to fastreg.Moments."
    memory.require(len(table) * len(schema), f"A float64 copy of {name}", way_out)
    values, rounding = np.empty(table.shape, order="F"), np.empty(len(schema))
    for at, column in enumerate(table.iter_columns()):
        values[:, at] = numbers = _numbers(column, name)
        rounding[at] = rounding_of(numbers.dtype)
    return values, tuple(schema), rounding


def _numbers(column: Any, name: str) -> Any:
    """A missing value becomes NaN, which a pass finds."""
    import narwhals as nw

    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return (column if column.dtype.is_float() else column.cast(nw.Float64)).to_numpy()
    # narwhals has no name for the sparse columns of pandas.
    if (
        column.dtype == nw.Unknown
        and (values := np.asarray(column.to_native())).dtype.kind in "fiub"
    ):
        return values
    raise ValueError(
        f"Column {column.name!r} of {name} holds {column.dtype}, not numbers. "
        "Encode it as numbers, or drop it."
    )
