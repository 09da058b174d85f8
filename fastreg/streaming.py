"""Fit from data that are seen once, a chunk at a time."""

from copy import copy
from dataclasses import asdict, replace
from typing import Any, TypedDict, Unpack

import numpy as np

from fastreg._api.fit import run_fit
from fastreg._api.path import run_path
from fastreg._data.block import Block
from fastreg._data.source import require_room_for_gram
from fastreg._data.statistics import Statistics
from fastreg._data.summarised import Summarised
from fastreg._inputs.categories import feature_names_of, frame_columns, merged_order
from fastreg._inputs.grids import GridRequest
from fastreg._inputs.labels import Layout, positions
from fastreg._inputs.options import as_options, as_problem
from fastreg._inputs.rows import read_given
from fastreg._planning.solver_settings import Solver
from fastreg._runtime.progress import requested
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import (
    Array,
    Bounds,
    Data,
    FeatureNames,
    HistoryOption,
    Levels,
    Missing,
    Names,
    Penalties,
    PerColumn,
    PerTargetPenalty,
    frozen,
)
from fastreg.results import Fit, Path

FORMAT = 2  # of the pickled state


class _Options(TypedDict, total=False):
    """The further keywords of `fastreg.fit` that apply without rows."""

    intercept: bool
    standardize: bool
    penalty_weights: PerColumn | None
    bounds: Bounds | None
    tol: float | None
    max_iter: int | None
    init: PerColumn | None
    history: HistoryOption


def _has_no_rows(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) == 0
    rows = next(iter(getattr(value, "shape", ())), None)
    return isinstance(rows, int) and rows == 0  # a lazy count is no int


class Moments:
    """The means and covariances of X and y, which are all that a linear fit needs.

    Memory is O(p²), however many rows go in. ``a + b`` merges two, and they pickle.

    Attributes
    ----------
    n : int
        The number of rows of positive weight so far.
    feature_names, target_names : tuple or None
        The first names that the columns of X and y came with. Later chunks are matched to them.
    levels : dict or None
        The levels of each category column that have occurred so far. A chunk may bring new ones.
    n_dropped : int
        The rows that were left out for a missing value.

    Examples
    --------
    >>> moments = Moments().update([[0.0], [1.0]], [1.0, 3.0]).update([[2.0]], [5.0])
    >>> moments.fit().coef
    array([2.])
    """

    def __init__(self) -> None:
        self.n = 0
        self.feature_names: Names | None = None
        self.target_names: Names | None = None
        self.levels: Levels | None = None
        self.n_dropped = 0
        self._declared: Levels = {}  # the order of the levels, which covers some yet to occur
        self._statistics: Statistics | None = None
        self._p = 0
        self._single = True
        self._rounding = 0.0

    @property
    def _layout(self) -> Layout:
        return Layout(
            self._p,
            self._single,
            self.feature_names,
            self.target_names,
            self.levels,
            self.n_dropped,
        )

    def update(
        self,
        X: Data,
        y: Data,
        weights: Data | None = None,
        *,
        feature_names: FeatureNames | None = None,
        missing: Missing = "raise",
    ) -> "Moments":
        """Add rows.

        Parameters
        ----------
        X, y, weights, feature_names, missing
            As for `fastreg.fit`. Weights count on the same scale in every chunk.

        Returns
        -------
        Moments
            This object.
        """
        if _has_no_rows(X) and _has_no_rows(y):
            return self
        given = read_given(X, y, weights, feature_names, missing, like=self._layout)
        if given.n_dropped == given.n:
            self.n_dropped += given.n
            return self
        rows = given.rows()
        layout = rows.layout
        data = rows.source()
        require_room_for_gram(data.p)
        chunk = Moments()
        statistics = data.total(Block.statistics, True)
        chunk._statistics = replace(statistics, weight=statistics.weight * data.weight_unit)
        chunk.feature_names = layout.feature_names
        chunk.target_names = layout.target_names
        chunk.levels = layout.levels
        categories = given.features.categories or {}
        chunk._declared = {name: tuple(own.levels.tolist()) for name, own in categories.items()}
        chunk.n = data.n
        chunk.n_dropped = layout.n_dropped
        chunk._p = layout.p
        chunk._single = layout.single
        chunk._rounding = float(np.max(data.rounding))
        vars(self).update(vars(self + chunk))
        return self

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        if self._statistics is None or other._statistics is None:
            merged = copy(other if self._statistics is None else self)
            merged.n_dropped = self.n_dropped + other.n_dropped
            return merged
        if self.levels and other.levels and self._columns == other._columns:
            declared = {
                n: merged_order(own, other._declared[n]) for n, own in self._declared.items()
            }
            occurring = {n: {*own, *other.levels[n]} for n, own in self.levels.items()}
            return self._with_levels(declared, occurring)._pooled(
                other._with_levels(declared, occurring)
            )
        return self._pooled(other)

    @property
    def _columns(self) -> tuple[Names | None, set[Any]]:
        """Those of the frames that went in, and which of them are categories."""
        return frame_columns(self.feature_names, self.levels), set(self.levels or ())

    def _with_levels(self, declared: Levels, occurring: dict[Any, set[Any]]) -> "Moments":
        """With a column of zeros for each occurring level that it has not seen."""
        assert self.feature_names
        wider = copy(self)
        wider._declared = declared
        wider.levels = {
            name: tuple(level for level in order if level in occurring[name])
            for name, order in declared.items()
        }
        wider.feature_names = feature_names_of(self._columns[0] or (), wider.levels)
        wider._p = len(wider.feature_names)
        if wider.feature_names != self.feature_names:
            require_room_for_gram(wider._p)
            complaint = "These Moments write the same levels in different ways"
            places = positions(self.feature_names, wider.feature_names, complaint)
            wider._statistics = self._known().among(np.array(places), wider._p)
        return wider

    def _pooled(self, other: "Moments") -> "Moments":
        assert self._statistics is not None and other._statistics is not None
        shapes = (self._p, len(self._statistics.xy)), (other._p, len(other._statistics.xy))
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"Chunks must agree in (columns, targets), but have {shapes[0]} and {shapes[1]}."
            )
        pairs = (self.feature_names, other.feature_names), (self.target_names, other.target_names)
        if any(ours and theirs and ours != theirs for ours, theirs in pairs):
            raise ValueError(
                "These Moments have different column names, or a different order of them."
            )
        merged = copy(self)
        merged.n = self.n + other.n
        merged.n_dropped = self.n_dropped + other.n_dropped
        merged.levels = self.levels or other.levels
        merged._declared = self._declared or other._declared
        merged._statistics = self._statistics + other._statistics
        merged.feature_names = self.feature_names or other.feature_names
        merged.target_names = self.target_names or other.target_names
        merged._rounding = max(self._rounding, other._rounding)
        return merged

    def __radd__(self, other: Any) -> "Moments":
        return copy(self) if isinstance(other, int) and other == 0 else NotImplemented  # for `sum`

    def __copy__(self) -> "Moments":
        other = Moments()
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        statistics = self._statistics and asdict(self._statistics)
        return {**vars(self), "_statistics": statistics, "format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored_format = state.pop("format")
        statistics = state["_statistics"]
        if stored_format > FORMAT:
            raise ValueError("These Moments were stored by a newer fastreg. Upgrade to open them.")
        if stored_format == 1:
            state["_p"] = len(statistics["gram"]) if statistics else 0
        vars(self).update(
            vars(Moments()) | state, _statistics=statistics and Statistics(**statistics)
        )

    def _known(self) -> Statistics:
        if self._statistics is None:
            raise ValueError("These Moments are empty. Call update(X, y) first.")
        return self._statistics

    @property
    def weight(self) -> float:
        """The sum of the weights so far."""
        return 0.0 if self._statistics is None else float(self._statistics.weight)

    @property
    def mean(self) -> Array:
        """The weighted mean of each column of X."""
        return self._known().mean[: self._p]

    @property
    def covariance(self) -> Array:
        """The weighted covariance matrix of X, with `weight` as its divisor."""
        return frozen(np.asarray(self._known().gram)[: self._p, : self._p])

    def __repr__(self) -> str:
        columns = "" if self._statistics is None else f", {self._p:,} columns"
        return f"Moments({self.n:,} rows{columns})"

    def _problem(self, solver: Solver, options: _Options) -> tuple[Problem, SolverOptions]:
        if unknown := set(options) - set(_Options.__annotations__):
            raise TypeError(f"Moments got unexpected keyword arguments: {sorted(unknown)}.")
        data = Summarised(self._known(), self.n, self._rounding)
        given = options.get
        penalty = given("standardize", False), given("penalty_weights"), given("bounds")
        problem = as_problem(data, self._layout, given("intercept", True), *penalty)
        limits = given("tol"), given("max_iter")
        start = {"init": given("init"), "history": given("history", False)}
        return problem, as_options(data, self._layout, solver, *limits, **start)

    def fit(
        self,
        *,
        l1: PerTargetPenalty = 0,
        l2: PerTargetPenalty = 0,
        solver: Solver = "auto",
        progress: bool | None = None,
        **options: Unpack[_Options],
    ) -> Fit:
        """Fit the rows seen so far.

        Parameters
        ----------
        l1, l2, solver, progress, **options
            As for `fastreg.fit`, less `weights`. The solvers "qr", "svd" and "sgd" need rows.

        Returns
        -------
        Fit

        Warns
        -----
        ConvergenceWarning
            If X is too ill-conditioned for one pass to give a sound answer.
        """
        with requested(progress):
            return run_fit(*self._problem(solver, options), self._layout, l1, l2)

    def path(
        self,
        *,
        l1: Penalties | None = None,
        l2: Penalties = 0,
        l1_ratio: float | None = None,
        n_penalties: int = 100,
        min_ratio: float | None = None,
        max_features: int | None = None,
        solver: Solver = "auto",
        progress: bool | None = None,
        **options: Unpack[_Options],
    ) -> Path:
        """Fit the rows seen so far at a sequence of penalties.

        Parameters
        ----------
        l1, l2, l1_ratio, n_penalties, min_ratio, max_features, solver, progress, **options
            As for `fastreg.path`, less `weights`.

        Returns
        -------
        Path
        """
        if options.get("history"):
            raise ValueError("A path has no history. Use fit for one penalty.")
        request = GridRequest(l1, l2, l1_ratio, n_penalties, min_ratio, max_features)
        with requested(progress):
            return run_path(*self._problem(solver, options), self._layout, request)
