"""Apply a model to new rows, however they are held."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.block import require_finite, require_no_infinity
from fastreg._data.convert import as_matrix, real_array
from fastreg._data.dask_rows import predict_lazily
from fastreg._data.kinds import is_dask, is_frame, is_pandas, is_series, unwrapped
from fastreg._data.matrix import Matrix
from fastreg._data.on_disk import LazyRows
from fastreg._inputs.categories import as_known_levels, encode, frame_columns
from fastreg._inputs.frames import Table
from fastreg._inputs.labels import Layout, as_names, is_plain, positions, require_same_rows
from fastreg._inputs.missing import drops_missing, find_gaps, unmasked
from fastreg._inputs.tables import as_offset, lone_category, read_for_model
from fastreg._kernels.families import FAMILIES
from fastreg._types import Array, Names


def require_columns(count: int, p: int) -> None:
    if count != p:
        raise ValueError(f"X has {count} columns, but the model was fitted on {p}.")


class Formula(NamedTuple):
    """What to compute for each new row."""

    compute: Callable[[Matrix], Array]  # gives a column for each row, which any NaN there spoils
    shape: tuple[int, ...]  # of the result for one row
    layout: Layout  # of the model


def predict_rows(coef: Array, intercept: Any, layout: Layout, X: Any, missing: Any) -> Any:
    """`X @ coef + intercept`, where `coef` has the columns on its first axis."""
    rows = coef.reshape(len(coef), math.prod(coef.shape[1:])).T
    return apply_to_rows(
        Formula(partial(fitted_values, rows, intercept), coef.shape[1:], layout), X, missing
    )


def to_mean(
    fitted: Any, X: Any, trailing: int, family: str, offset: Any, linear: bool, missing: Any
) -> Any:
    """Add any offset, and apply a family's inverse link. `trailing` counts the axes after rows."""
    if offset is not None:
        is_one_row = np.ndim(fitted) == trailing
        if not is_one_row:
            require_same_rows(X=X, offset=offset)
        drops = drops_missing(missing)
        values = as_offset(offset, 1 if is_one_row else fitted.shape[0], drops)
        find_gaps(values, "offset", None, drops)
        fitted = fitted + (values[0] if is_one_row else values.reshape(-1, *[1] * trailing))
    if linear or family not in FAMILIES:
        return fitted
    mean = np.errstate(all="ignore")(FAMILIES[family].mean)
    return fitted.map_blocks(FAMILIES[family].mean) if is_dask(fitted) else mean(fitted)[()]


def fitted_values(coef: Array, intercept: Any, X: Matrix) -> Array:
    fitted = X.matmul(coef, np.zeros(X.p)) if X.p else np.zeros((len(coef), X.n))
    fitted += np.reshape(intercept, (-1, 1))
    return fitted


def apply_to_rows(formula: Formula, X: Any, missing: Any) -> Any:
    """If missing values may be dropped, their rows get NaN."""
    layout = formula.layout
    p = layout.p
    drops = drops_missing(missing)
    apply = partial(_apply_to_chunk, formula, drops)
    if type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == p:  # where microseconds count
        return apply(X)
    X = unmasked(X) if drops else X
    if _are_plain_labels(X, layout):
        labels = X if hasattr(X, "__array__") else np.fromiter(X, object, len(X))
        return _apply_to_categories(
            apply, lone_category(labels, *layout.levels or ()), layout, drops
        )
    if isinstance(X, list | tuple):
        X = real_array(X, "X")
    if p > 1 and isinstance(X, np.ndarray) and X.shape == (0,):
        X = np.empty((0, p))
    if _is_row_of_a_frame(X, layout):
        return apply_to_rows(formula, X.to_frame().T, missing)[0]
    is_category = bool(layout.levels) and is_series(X) and not _has_dummies(X, layout)
    if not is_category and (row := as_one_row(X, p, layout.feature_names)) is not None:
        return apply(row)[0]
    table = read_for_model(X, layout)
    if table.categories:
        return _apply_to_categories(apply, table, layout, drops)
    values = table.values
    require_columns(values.shape[1], p)
    if is_dask(values):
        return predict_lazily(values, apply, formula.shape)
    if not isinstance(values, LazyRows):
        return apply(values)
    out = np.empty((values.shape[0], *formula.shape))
    for rows in values.pieces():
        out[rows] = apply(values[rows], rows.start)
    return out


def _are_plain_labels(X: Any, layout: Layout) -> bool:
    """For a model of one category column, a vector holds its labels, and not a row of dummies."""
    if not layout.levels or len(frame_columns(layout.feature_names, layout.levels) or ()) > 1:
        return False
    if isinstance(X, list | tuple):
        return not (X and isinstance(X[0], list | np.ndarray))
    return (
        not (is_series(X) or is_frame(X)) and getattr(X, "ndim", 1) == 1 and hasattr(X, "__array__")
    )


def _is_row_of_a_frame(X: Any, layout: Layout) -> bool:
    """Whether X is a Series whose index names a category column, as `frame.iloc[0]` is."""
    if not (layout.levels and is_pandas(X) and X.ndim == 1) or X.name in layout.levels:
        return False
    return any(name in X.index for name in layout.levels)


def _has_dummies(X: Any, layout: Layout) -> bool:
    return is_pandas(X) and any(name in X.index for name in layout.feature_names or ())


def _apply_to_categories(
    apply: Callable[[Any], Array], table: Table, layout: Layout, drops: bool
) -> Array:
    assert table.categories and table.names and layout.levels and layout.feature_names is not None
    known = {n: as_known_levels(c, layout.levels[n], n) for n, c in table.categories.items()}
    for name, category in ({} if drops else known).items():
        category.require_whole(f"Column {name!r} of X")
    out = apply(encode(table.values, table.names, known, layout.feature_names)[0])
    for category in known.values() if drops else ():
        out[category.gaps] = np.nan
    return out


def as_precisions(weights: Any, n: int) -> Array:
    """The weights of new rows."""
    given = np.atleast_1d(real_array(weights, "weights"))
    if given.shape != (n,) or not ((given > 0) & (given < np.inf)).all():
        raise ValueError(f"weights must hold a positive number for each of the {n} rows.")
    return given


def as_one_row(X: Any, p: int, names: Names | None) -> Array | None:
    """X with shape (1, p), if it is a vector that stands for one row."""
    return _as_row(unwrapped(X), p, names) if _is_one_row(unwrapped(X), p, names) else None


def _is_one_row(X: Any, p: int, names: Names | None) -> bool:
    """A vector is a row, unless the model has one column and the vector does not label it."""
    if is_frame(X) or len(getattr(X, "shape", ())) != 1:
        return False
    if p == 1 and names and is_pandas(X):
        return X.name not in names and not is_plain(X.index) and names[0] in X.index
    return p > 1


def _as_row(X: Any, p: int, names: Names | None) -> Array:
    if names and is_series(X):
        labels = as_names(X.index, "X") if is_pandas(X) else ()
        if set(names) <= set(labels) or (labels and not is_plain(X.index)):
            X = X.iloc[positions(names, labels, "X lacks columns that the model was fitted on")]
        elif X.name in names:
            raise ValueError(f"X is the one column {X.name!r}, but the model was fitted on {p}.")
    row = real_array(X, "X")
    if len(row) != p:
        raise ValueError(
            f"X is a vector, which stands for one row. It has {len(row)} values, "
            f"but the model was fitted on {p} columns."
        )
    return row[None]


@np.errstate(all="ignore")
def _apply_to_chunk(formula: Formula, drops: bool, X: Any, first_row: int = 0) -> Array:
    shape = X.shape[0], *formula.shape
    if X.shape[0] == 0:
        return np.zeros(shape)
    matrix = as_matrix(unmasked(X) if drops else X)
    columns = formula.compute(matrix)
    # A value that is not finite spoils its row for every model, since 0 * NaN and 0 * inf are NaN.
    if not (is_sound := np.isfinite(columns[0])).all():
        names = formula.layout.feature_names
        if not drops:
            require_finite(matrix, "X", names, first_row)
        require_no_infinity(matrix, np.flatnonzero(~is_sound), "X", names, first_row)
    return columns.T.reshape(shape)
