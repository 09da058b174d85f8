"""What the public functions return: small, read-only, and free of the data.

Stored pickles name this module and these fields, so any new field needs a default.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import index
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fastreg._data.block import Block
from fastreg._data.evaluation import Models, Point
from fastreg._export import as_frame, column_names, labelled_rows
from fastreg._inputs.families import for_family, models_of
from fastreg._inputs.labels import Layout
from fastreg._inputs.options import coefficient_rows
from fastreg._inputs.prediction import predict_rows, require_columns, to_mean
from fastreg._inputs.rows import read_given
from fastreg._solvers.problem import Problem
from fastreg._types import Array, Backend, Data, Levels, Missing, Names, frozen

PerTarget: TypeAlias = Any  # a float, or with several targets an array with an item for each
SHOWN_COLUMNS = 12  # in the text of a fit
_PER_PENALTY = "l1", "l2", "intercept", "loss", "objective", "gap", "n_iter", "converged"
_OF_WHOLE_PATH = (
    "solver",
    "passes",
    "feature_names",
    "target_names",
    "route",
    "levels",
    "n_dropped",
    "family",
)


Result = TypeVar("Result", bound="ReadOnly")
_new = object.__new__
_set = object.__setattr__


class ReadOnly:
    """Arrays are handed out read-only, after unpickling too."""

    def __post_init__(self) -> None:
        fields = vars(self)
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                fields[name] = frozen(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()


def quickly(kind: type[Result], fields: dict[str, Any]) -> Result:
    """A result whose arrays are read-only already. Its own constructor outlasts a small fit."""
    result = _new(kind)
    _set(result, "__dict__", fields)
    return result


def _family(name: str) -> str:
    return "" if name == "gaussian" else f", family={name!r}"


def _dropped(count: int) -> str:
    return f", {count:,} row{'s' * (count > 1)} dropped" if count else ""


def _show(value: Any) -> str:
    return np.array2string(
        np.asarray(value), formatter={"all": "{:.6g}".format}, threshold=6, edgeitems=2
    )


@dataclass(frozen=True, eq=False, repr=False)
class History(ReadOnly):
    """A row for each iteration, taken before its update.

    With several targets each array gains a last axis, and a target that finished early repeats
    its last row.

    Attributes
    ----------
    loss, objective : ndarray of shape (n_iter,)
    coef, gradient : ndarray of shape (n_iter, p), or None after ``history="loss"``
        The gradient is that of the loss and the L2 penalty, plus any subgradient that was followed.
    """

    loss: Array
    objective: Array
    coef: Array | None
    gradient: Array | None

    def __repr__(self) -> str:
        return f"History({len(self.loss):,} iterations)"


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ReadOnly):
    """A fitted linear model. With k targets, each figure has shape (k,).

    Attributes
    ----------
    coef : ndarray of shape (p,) or (p, k)
    intercept : float
    loss, objective : float
        The weighted mean squared error, and that plus the penalties.
    l1, l2 : float
        The penalties.
    solver : str
        The family of the method that ran.
    route : str
        The algorithm that ran, and why it was chosen. It is empty in a fit stored by version 0.1.
    n_iter, passes : int
        Its iterations, and how often the data were read.
    converged : bool
        Whether the answer is known to be optimal, for every target.
    gap : float or None
        A proven bound on `objective` minus the optimum.
    rank : int or None
        The rank of X without the intercept, where a direct solver established it.
    condition : float or None
        An estimate of the condition number of X once centred and scaled; infinite below full rank.
    feature_names : tuple or None
        The names of the columns of X.
    history : History or None
    target_names : tuple or None
        The columns of y, if it was a frame.
    levels : dict or None
        The levels of each category column of X. `feature_names` names their dummies.
    n_dropped : int
        The rows that were left out for a missing value.
    family : str
        For any but "gaussian", `loss` is the mean deviance.
    """

    coef: Array
    intercept: PerTarget
    loss: PerTarget
    objective: PerTarget
    l1: PerTarget = 0.0
    l2: PerTarget = 0.0
    solver: str = "cholesky"
    n_iter: int = 1
    passes: int = 1
    converged: bool = True
    gap: PerTarget | None = None
    rank: int | None = None
    condition: float | None = None
    feature_names: Names | None = None
    history: History | None = None
    target_names: Names | None = None
    route: str = ""
    levels: Levels | None = None
    n_dropped: int = 0
    family: str = "gaussian"

    @property
    def support(self) -> Array:
        """The indices of the columns with a non-zero coefficient, for any target."""
        return np.flatnonzero(self.coef.any(axis=1) if self.coef.ndim == 2 else self.coef)

    def predict(
        self,
        X: Data,
        offset: Data | None = None,
        *,
        linear: bool = False,
        missing: Missing = "raise",
    ) -> Any:
        """Predict y.

        Parameters
        ----------
        X : as for `fastreg.fit`
            Named columns are matched by name, if the model has names. If the model has several
            columns, a vector or a Series is one row, and the result loses its first axis.
            A category column may come as plain labels. A level that was not fitted is an error.
        offset : number or array of shape (n,), optional
            Added to the linear predictor. Without it, a Poisson model gives a rate for each unit.
        linear : bool, default False
            Give the linear predictor of a family, and not its mean: a probability or a count.
        missing : "raise" or "drop", default "raise"
            With "drop", a row with a missing value keeps its place, and its prediction is NaN.

        Returns
        -------
        ndarray of shape (n,) or (n, k), or a Dask array for one
        """
        fitted = predict_rows(self.coef, self.intercept, layout_of(self), X, missing)
        return to_mean(fitted, X, self.coef.ndim - 1, self.family, offset, linear, missing)

    @np.errstate(all="ignore")
    def score(
        self,
        X: Data,
        y: Data,
        weights: Data | None = None,
        *,
        offset: Data | None = None,
        missing: Missing = "raise",
    ) -> PerTarget:
        """Compute R², the share of the variance of y that the predictions explain.

        For a family it is the share of the deviance, against the best constant and any offset.

        Parameters
        ----------
        X, y, weights, offset, missing
            As for `fastreg.fit`.

        Returns
        -------
        float, or ndarray of shape (k,)
            For a constant y: 1 if it is predicted exactly, else 0.
        """
        k = np.size(self.intercept)
        like = layout_of(self)
        rows = read_given(X, y, weights, None, missing, like, offset).rows(like=like)
        rows = for_family(rows, self.family)
        require_columns(rows.layout.p, like.p)
        data = rows.source()
        if data.k != k:
            raise ValueError(f"y has {data.k} targets, but the model was fitted on {k}.")
        coef = coefficient_rows(self.coef, data)
        intercept = np.atleast_1d(self.intercept)
        if self.family == "gaussian":
            variance = data.total(Block.target_statistics).variance
            models = Models(coef, intercept, np.zeros(data.p), np.arange(k))
            loss = data.evaluate_many(models, correlate=False).loss
        else:
            each = zip(models_of(Problem(data), rows), map(Point.of, coef, intercept), strict=True)
            loss, variance = np.transpose([model.deviances(point) for model, point in each])
        if not np.isfinite(loss).all():
            data.require_finite()
        score = 1 - np.divide(loss, variance, out=(loss > 0) * 1.0, where=variance > 0)
        return score if self.coef.ndim == 2 else float(score[0])

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Make a table with a row for the intercept, and then one for each column of X.

        Parameters
        ----------
        backend : "pandas" or "polars", default "pandas"

        Returns
        -------
        DataFrame
            Its column is "coef", or with several targets one for each. The rows' names are the
            index in pandas, and the column "term" in Polars.
        """
        terms = "intercept", *column_names(self.feature_names, len(self.coef))
        values = np.concatenate([[self.intercept], self.coef]).reshape(len(terms), -1)
        targets = column_names(self.target_names, values.shape[1], "y")
        names = ("coef",) if self.coef.ndim == 1 else targets
        return labelled_rows(terms, dict(zip(names, values.T, strict=True)), backend)

    def __repr__(self) -> str:
        p = len(self.coef)
        support = self.support
        penalties = _family(self.family) + "".join(
            f", {name}={_show(value)}"
            for name in ("l1", "l2")
            if np.any(value := getattr(self, name))
        )
        state = "" if self.converged else ", not converged"
        state += _dropped(self.n_dropped)
        head = (
            f"Fit({len(support)} of {p} coefficients non-zero{penalties}, "
            f"loss={_show(self.loss)}, solver={self.solver!r}{state})"
        )
        names = column_names(self.feature_names, p)
        rows = [
            ("intercept", self.intercept),
            *((str(names[j]), self.coef[j]) for j in support[:SHOWN_COLUMNS]),
        ]
        width = max(len(name) for name, _ in rows)
        lines = [f"  {name:<{width}}  {_show(value)}" for name, value in rows]
        if len(support) > SHOWN_COLUMNS:
            lines.append(f"  and {len(support) - SHOWN_COLUMNS:,} more")
        return "\n".join([head, *lines])


@dataclass(frozen=True, eq=False, repr=False)
class Path(ReadOnly):
    """Fits at a sequence of penalties. ``path[i]`` is a `Fit`.

    With k targets, every array but `l1`, `l2`, `n_iter` and `converged` gains a last axis.

    Attributes
    ----------
    l1, l2 : ndarray of shape (penalties,)
    coef : ndarray of shape (penalties, p)
    intercept, loss, objective, gap, n_iter, converged : ndarray of shape (penalties,)
        As in `Fit`; `gap` is NaN where no bound is proven.
    solver, route, passes, feature_names, target_names, levels, n_dropped, family
        As in `Fit`, for the whole path.
    """

    l1: Array
    l2: Array
    coef: Array
    intercept: Array
    loss: Array
    objective: Array
    gap: Array
    n_iter: Array
    converged: Array
    solver: str
    passes: int
    feature_names: Names | None
    target_names: Names | None = None
    route: str = ""
    levels: Levels | None = None
    n_dropped: int = 0
    family: str = "gaussian"

    def __len__(self) -> int:
        return len(self.l1)

    def __iter__(self) -> Iterator[Fit]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, at: int | Array) -> Fit:
        """The fit at a position; with several targets, `at` may hold a position for each."""
        if self.coef.ndim == 2:
            return self._fit_at(index(at))
        one_each = np.ndim(at) > 0
        pick: Any = (at, ..., np.arange(self.coef.shape[2])) if one_each else index(at)
        intercept, loss, objective, gap = (
            _plain(a[pick]) for a in (self.intercept, self.loss, self.objective, self.gap)
        )
        return Fit(
            (self.coef[pick].T if np.ndim(at) else self.coef[pick]).copy(),
            intercept,
            loss,
            objective,
            _plain(self.l1[at]),
            _plain(self.l2[at]),
            self.solver,
            int(self.n_iter[at].max()),
            self.passes,
            bool(self.converged[at].all()),
            None if np.isnan(gap).any() else gap,
            feature_names=self.feature_names,
            target_names=self.target_names,
            route=self.route,
            levels=self.levels,
            n_dropped=self.n_dropped,
            family=self.family,
        )

    def _fit_at(self, at: int) -> Fit:
        """For one target, where a small cross-validation counts the microseconds."""
        fields = {name: getattr(self, name).item(at) for name in _PER_PENALTY}
        fields |= {name: getattr(self, name) for name in _OF_WHOLE_PATH}
        fields["coef"] = frozen(self.coef[at].copy())
        fields["gap"] = None if fields["gap"] != fields["gap"] else fields["gap"]
        return quickly(Fit, fields)

    def predict(
        self,
        X: Data,
        offset: Data | None = None,
        *,
        linear: bool = False,
        missing: Missing = "raise",
    ) -> Any:
        """Predict y at every penalty.

        Parameters
        ----------
        X, offset, linear, missing
            As for `Fit.predict`.

        Returns
        -------
        ndarray of shape (n, penalties) or (n, penalties, k), or a Dask array for one
        """
        coef = np.moveaxis(self.coef, 1, 0)
        fitted = predict_rows(coef, self.intercept, layout_of(self), X, missing)
        return to_mean(fitted, X, coef.ndim - 1, self.family, offset, linear, missing)

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Make a table with a row for each penalty, or for each penalty and target.

        Parameters
        ----------
        backend : "pandas" or "polars", default "pandas"

        Returns
        -------
        DataFrame
            Its columns are "l1", "l2", "target" if there are several, "intercept", and then a
            coefficient for each column of X.
        """
        count, p, k = np.atleast_3d(self.coef).shape
        own = {"l1": self.l1.repeat(k), "l2": self.l2.repeat(k)}
        if self.coef.ndim == 3:
            own["target"] = np.tile(
                [str(name) for name in column_names(self.target_names, k, "y")], count
            )
        own["intercept"] = self.intercept.ravel()
        coef = np.moveaxis(self.coef, 1, 0).reshape(p, count * k)
        return as_frame(
            own, dict(zip(column_names(self.feature_names, p), coef, strict=True)), backend
        )

    def __repr__(self) -> str:
        counts = np.count_nonzero(np.atleast_3d(self.coef).any(axis=2), axis=1)
        ranges = _family(self.family) + "".join(
            f", {name} from {values[0]:.4g} to {values[-1]:.4g}"
            for name, values in (("l1", self.l1), ("l2", self.l2))
            if values.any()
        )
        state = "" if self.converged.all() else ", not converged"
        state += _dropped(self.n_dropped)
        return (
            f"Path({len(self)} penalties{ranges}, {counts[0]} to {counts[-1]} "
            f"of {self.coef.shape[1]} coefficients non-zero{state})"
        )


def layout_of(model: Fit | Path) -> Layout:
    """That of the data which it was fitted on."""
    p, *targets = model.coef.shape[isinstance(model, Path) :]
    return Layout(p, not targets, model.feature_names, model.target_names, model.levels)


def _plain(value: Any) -> Any:
    return value.copy() if np.ndim(value) else float(value)


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(ReadOnly):
    """Held-out errors along a path, and the two usual choices of penalty.

    With k targets the errors gain a last axis, and each target has its own choice.

    Attributes
    ----------
    error, error_se : ndarray of shape (penalties,)
        The weighted mean loss over all held-out rows, and its standard error.
    fold_error : ndarray of shape (folds, penalties)
        The same for each fold that holds out some weight.
    path : Path
        The fits to all rows.
    best, one_se : Fit
        The one with the least error, and the most penalised within one standard error of it.
    best_index, one_se_index : int
        Their positions in `path`.
    """

    error: Array
    error_se: Array
    fold_error: Array
    path: Path
    best: Fit
    one_se: Fit
    best_index: Any
    one_se_index: Any

    @property
    def n_dropped(self) -> int:
        """The rows that were left out for a missing value."""
        return self.path.n_dropped

    def predict(
        self,
        X: Data,
        offset: Data | None = None,
        *,
        linear: bool = False,
        missing: Missing = "raise",
    ) -> Any:
        """Predict y with the fit `best`.

        Parameters
        ----------
        X, offset, linear, missing
            As for `Fit.predict`.

        Returns
        -------
        ndarray of shape (n,) or (n, k), or a Dask array for one
        """
        return self.best.predict(X, offset, linear=linear, missing=missing)

    def __repr__(self) -> str:
        sizes = f"{len(self.fold_error):,} folds, {len(self.path)} penalties"
        lines = [f"CrossValidation({sizes}{_dropped(self.n_dropped)})"]
        for name, fit, at in (
            ("best", self.best, self.best_index),
            ("one_se", self.one_se, self.one_se_index),
        ):
            pick = (at, np.arange(len(at))) if np.ndim(at) else at
            lines.append(
                f"  {name:<6}  l1={_show(fit.l1)}, l2={_show(fit.l2)}, "
                f"error={_show(self.error[pick])} ± {_show(self.error_se[pick])}, "
                f"{len(fit.support)} non-zero"
            )
        return "\n".join(lines)
