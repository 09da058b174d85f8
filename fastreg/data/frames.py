"""Data frames, through narwhals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Array
from ..kernels.penalty import EPS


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
    for label, dtype in schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            raise ValueError(
                f"Column {label!r} of {name} holds {dtype}, not numbers. Encode it as numbers, "
                "or drop it."
            )
    kinds = set(schema.values())
    values = table.to_numpy() if len(kinds) == 1 else None
    if values is None or values.dtype == object:  # a missing value becomes NaN, which a pass finds
        values = np.empty(table.shape, order="F")
        for at, column in enumerate(table.iter_columns()):
            values[:, at] = (
                column if column.dtype == nw.Float64 else column.cast(nw.Float64)
            ).to_numpy()
    single = np.array([dtype == nw.Float32 for dtype in schema.values()])
    return values, tuple(schema), np.where(single, np.finfo(np.float32).eps, EPS)
