"""What `fit_many` and `rolling` return.

Stored pickles name this module and these fields, so any new field needs a default.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from fastreg._export import as_frame, column_names
from fastreg._inputs.distinct import MISSING
from fastreg._inputs.groups import as_labels, label_columns, places_among
from fastreg._inputs.labels import require_same_rows
from fastreg._inputs.prediction import as_one_row, require_columns
from fastreg._inputs.stacks import read_stacked_features
from fastreg._types import Array, Backend, Data, Names
from fastreg.results import Fit, ReadOnly

_UNITS = {"stack": "problem", "groups": "group", "rolling": "window"}


@dataclass(frozen=True, eq=False, repr=False)
class Fits(ReadOnly):
    """Many fitted models, with a row for each problem, group or window. ``fits[i]`` is a `Fit`.

    A fit with too few rows is NaN. With k series, each figure gains a last axis of length k.

    Attributes
    ----------
    coef, se : ndarray of shape (fits, p)
        `se` is None unless it was asked for. It is NaN where `summary` would give no error.
    intercept, intercept_se, loss : ndarray of shape (fits,)
    r2 : ndarray of shape (fits,)
        As `Fit.score` on the fit's own rows, and so about the mean of y.
    n : ndarray of int
        The rows that count: those of positive weight with no missing value.
    rank : ndarray of int
        That of X without the intercept. It is 0 for a NaN fit, and -1 where the solver
        did not establish it, as for a lasso.
    converged : ndarray of bool
        False for a fit that gave a `ConvergenceWarning`.
    kind : "stack", "groups" or "rolling"
    has_intercept : bool
    n_dropped : int
        The rows that were left out for a missing value, summed over the problems of a stack.
    labels : ndarray or None
        The groups in sorted order. With several columns of labels, each is a tuple.
    label_names : tuple or None
        The names of those columns.
    group, times, index : ndarray, ndarray and pandas index, or None
        For `rolling`: each row's place in `labels`, or -1 if it has none; its time; and its label
        in the caller's frame.
    l1, l2, solver, route, feature_names, target_names
        As in `Fit`, for all the fits.
    """

    coef: Array
    intercept: Array
    se: Array | None
    intercept_se: Array | None
    loss: Array
    r2: Array
    n: Array
    rank: Array
    converged: Array
    kind: Literal["stack", "groups", "rolling"]
    has_intercept: bool
    l1: float
    l2: float
    n_dropped: Any
    solver: str
    route: str
    feature_names: Names | None = None
    target_names: Names | None = None
    labels: Array | None = None
    label_names: Names | None = None
    group: Array | None = None
    times: Array | None = None
    index: Any = None

    def __len__(self) -> int:
        return len(self.coef)

    def __iter__(self) -> Iterator[Fit]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, at: int) -> Fit:
        if not isinstance(at, Integral):
            raise TypeError(
                f"Fits takes one position, but got {at!r}. To pick by label or to slice, use "
                "to_frame(), or arrays such as coef."
            )
        coef = self.coef[at].copy()
        penalty = self.l1 * np.abs(coef).sum(axis=0) + self.l2 * (coef**2).sum(axis=0)
        figures = self.intercept[at], self.loss[at], self.loss[at] + penalty
        intercept, loss, objective = map(float if coef.ndim == 1 else np.array, figures)
        has_rank = np.all(self.rank[at] >= 0) and not np.all(np.isnan(self.loss[at]))
        return Fit(
            coef,
            intercept,
            loss,
            objective,
            self.l1,
            self.l2,
            self.solver,
            converged=bool(self.converged[at].all() and not np.isnan(self.loss[at]).any()),
            rank=int(self.rank[at].max()) if has_rank else None,
            feature_names=self.feature_names,
            target_names=self.target_names,
            route=self.route,
        )

    def predict(self, X: Data, groups: Data | None = None) -> Array:
        """Predict y, by each row's own model. A missing value or a NaN fit gives NaN.

        Parameters
        ----------
        X : array or data frame
            For a stack, of shape (fits, n, p), or (n, p) to give every model the same rows. For
            groups, of shape (n, p). For `rolling`, with a row for each fit. Named columns are
            matched by name, and a vector may stand for one row, as in `Fit.predict`.
        groups : n labels, optional
            The group of each row, for fits by group.

        Returns
        -------
        ndarray
            Of shape (fits, n) for a stack, and otherwise (n,), or (n, k) for k series.
        """
        if (row := as_one_row(X, self.coef.shape[1], self.feature_names)) is not None:
            label: Any = groups if groups is None or isinstance(groups, list) else [groups]
            fitted = self.predict(row, label)
            return fitted[:, 0] if self.kind == "stack" else fitted[0]
        values, _, _ = read_stacked_features(X, self.feature_names)
        require_columns(values.shape[-1], self.coef.shape[1])
        if np.isinf(values).any():
            raise ValueError("X contains infinity. Drop or replace it.")
        if self.kind == "stack":
            return self._predict_stack(values, groups)
        if values.ndim != 2:
            raise ValueError(f"X must have shape (rows, columns), but its shape is {values.shape}.")
        require_same_rows(X=X, **label_columns(groups, "groups"))
        if self.kind == "groups":
            return self._predict_groups(values, groups)
        if len(values) != len(self):
            raise ValueError(
                f"X has {len(values)} rows, but there is a model for each of {len(self)}. "
                "To apply one model to new rows, use fits[-1].predict."
            )
        if self.index is not None:
            require_same_rows(fits=self.index.to_series(), X=X)
        return np.asarray(np.einsum("ij,ij...->i...", values, self.coef) + self.intercept)

    def _predict_stack(self, values: Array, groups: Any) -> Array:
        if groups is not None:
            raise ValueError("These fits are of a stack, and have no groups.")
        if values.ndim == 3 and len(values) not in (1, len(self)):
            raise ValueError(f"X holds {len(values)} problems, but there are {len(self)} fits.")
        return np.asarray(
            np.einsum("...ij,...j->...i", values, self.coef) + self.intercept[:, None]
        )

    def _predict_groups(self, values: Array, groups: Any) -> Array:
        if groups is None or self.labels is None:
            raise ValueError("These fits are by group. Pass the label of each row as groups.")
        labels = as_labels(groups, len(values), "groups", self.label_names or ())
        places = places_among(self.labels, labels, "groups")
        fitted = np.einsum("ij,ij->i", values, self.coef[places]) + self.intercept[places]
        return np.where(places == MISSING, np.nan, fitted)

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Make a table with a row for each fit, or for each row and series.

        Parameters
        ----------
        backend : "pandas" or "polars", default "pandas"

        Returns
        -------
        DataFrame
            Its columns are "intercept", a coefficient for each column of X, any standard errors
            with "_se" after those names, "loss", "r2", "n" and "rank". The labels of fits by group
            are the index in pandas, and the first columns in Polars. Rolling fits keep a pandas
            index, and begin with any labels, "time" and "target".
        """
        k = self.coef.shape[2] if self.coef.ndim == 3 else 1
        names = column_names(self.feature_names, self.coef.shape[1])
        keys = self._keys(k, backend)
        errors = {}
        if self.se is not None and self.intercept_se is not None:
            errors = {f"{name}_se": self.se[:, j].ravel() for j, name in enumerate(names)}
            errors = {"intercept_se": self.intercept_se.ravel()} | errors
        figures = {name: getattr(self, name).ravel() for name in ("loss", "r2", "n", "rank")}
        coef = {name: self.coef[:, j].ravel() for j, name in enumerate(names)}
        first = keys | {"intercept": self.intercept.ravel()}
        frame = as_frame(first, coef, backend, errors | figures)
        if backend == "pandas" and self.kind == "groups":
            return frame.set_index(list(frame.columns[: len(keys)]))
        if backend == "pandas" and self.index is not None:
            return frame.set_axis(self.index.repeat(k))
        return frame

    def _keys(self, k: int, backend: str) -> dict[Any, Any]:
        """The columns that say which fit a row of the table is."""
        keys = {}
        if self.labels is not None and self.label_names is not None:
            places = np.arange(len(self)) if self.group is None else self.group.repeat(k)
            several = len(self.label_names) > 1
            for at, name in enumerate(self.label_names):
                labels = [label[at] for label in self.labels] if several else self.labels
                keys[name] = _picked(labels, places, backend)
        if self.times is not None:
            keys["time"] = _in_usual_units(self.times).repeat(k)
        if self.coef.ndim == 3:
            targets = [str(name) for name in column_names(self.target_names, k, "y")]
            keys["target"] = _picked(targets, np.tile(np.arange(k), len(self)), backend)
        return keys

    def __repr__(self) -> str:
        text = f"Fits({len(self):,} {_UNITS[self.kind]}{'s' * (len(self) != 1)}"
        text += f" of {self.coef.shape[2]:,} series" if self.coef.ndim == 3 else ""
        text += f", {self.coef.shape[1]} coefficient{'s' * (self.coef.shape[1] != 1)} each"
        text += "".join(
            f", {name}={value:g}" for name in ("l1", "l2") if (value := getattr(self, name))
        )
        if unfitted := np.count_nonzero(np.isnan(self.loss)):
            text += f", {unfitted:,} with too few rows"
        if dropped := np.sum(self.n_dropped):
            text += f", {dropped:,} rows dropped"
        return text + ")"


def _in_usual_units(values: Any) -> Any:
    """Polars takes dates in days, and times only in milliseconds or finer."""
    dtype = getattr(values, "dtype", np.dtype(object))
    if dtype.kind not in "mM" or dtype == "M8[D]":
        return values
    return values.astype(np.promote_types(dtype, f"{dtype.kind}8[ms]"))


def _picked(labels: Any, places: Array, backend: str) -> Any:
    """A column of labels by their places, with a gap where the place is `MISSING`."""
    if isinstance(labels, list) or labels.dtype == object:
        labels = list(labels)
        if labels and isinstance(labels[0], np.datetime64 | np.timedelta64):
            labels = np.array(labels)
        elif labels and isinstance(labels[0], tuple) and backend == "polars":
            labels = list(map(str, labels))
    column = as_frame({"label": _in_usual_units(labels)}, {}, backend)["label"]
    if backend == "pandas":
        return column.reindex(places).reset_index(drop=True)
    return column.extend_constant(None, 1).gather(places)  # `MISSING` is the last place
