"""Data frames, through narwhals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import memory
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
    kinds = set(schema.values())
    values = None
    if (
        len(kinds) == 1
        and (kind := kinds.pop()).is_numeric()
        and kind not in (nw.Int128, nw.UInt128)
    ):
        values = table.to_numpy()
    if values is None or values.dtype == object:
        way_out = "Pass a SciPy matrix if it is sparse, or else chunks to fastreg.Moments."
        memory.require(len(table) * len(schema), f"A float64 copy of {name}", way_out)
        values = np.empty(table.shape, order="F")
        for at, column in enumerate(table.iter_columns()):
            values[:, at] = _numbers(column, name)
    single = np.array([dtype == nw.Float32 for dtype in schema.values()])
    return values, tuple(schema), np.where(single, np.finfo(np.float32).eps, EPS)


def _numbers(column: Any, name: str) -> Any:
    """A missing value becomes NaN, which a pass finds."""
    import narwhals as nw

    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return (column if column.dtype == nw.Float64 else column.cast(nw.Float64)).to_numpy()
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
