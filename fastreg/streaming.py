"""Fit from data that are seen once, a chunk at a time."""

from copy import copy
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ._types import Array, frozen
from .data.block import Block
from .data.inputs import as_source
from .data.summarised import Summarised
from .data.sums import Statistics
from .fitting import run_fit, run_path
from .grids import GridRequest
from .options import as_controls, as_problem
from .problem import Controls, Problem
from .progress import requested
from .results import Fit, Path

FORMAT = 1  # of the pickled state


class Moments:
    """The means and covariances of X and y, which are all that a linear fit needs.

    Memory is O(p²), however many rows go in. ``a + b`` merges two, and they pickle.

    Attributes
    ----------
    n : int
        The number of rows of positive weight so far.
    feature_names : tuple or None
        The columns of the first data frame; later frames are matched to them by name.

    Examples
    --------
    >>> moments = Moments().update([[0.0], [1.0]], [1.0, 3.0]).update([[2.0]], [5.0])
    >>> moments.fit().coef
    array([2.])
    """

    def __init__(self) -> None:
        self.n = 0
        self.feature_names: tuple[Any, ...] | None = None
        self._statistics: Statistics | None = None
        self._single, self._rounding = True, 0.0

    def update(self, X: Any, y: Any, weights: Any = None) -> "Moments":
        """Add rows.

        Parameters
        ----------
        X, y, weights
            As for `fastreg.fit`. Weights count on the same scale in every chunk.

        Returns
        -------
        Moments
            This object.
        """
        if np.shape(X)[:1] == np.shape(y)[:1] == (0,):
            return self
        data, single = as_source(X, y, weights, self.feature_names)
        data.require_room_for_gram()
        chunk, found = Moments(), data.total(Block.statistics, True)
        chunk._statistics = replace(found, weight=found.weight * data.weight_unit)
        chunk.n, chunk.feature_names = data.n, data.names
        chunk._single, chunk._rounding = single, float(np.max(data.rounding))
        vars(self).update(vars(self + chunk))
        return self

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        if self._statistics is None or other._statistics is None:
            return copy(other if self._statistics is None else self)
        shapes = self._statistics.xy.shape[::-1], other._statistics.xy.shape[::-1]
        if shapes[0] != shapes[1]:
            raise ValueError(
                f"Chunks must agree in (columns, targets), but have {shapes[0]} and {shapes[1]}."
            )
        if self.feature_names and other.feature_names and self.feature_names != other.feature_names:
            raise ValueError(
                "These Moments have different column names, or a different order of them."
            )
        merged = copy(self)
        merged.n, merged._statistics = self.n + other.n, self._statistics + other._statistics
        merged.feature_names = self.feature_names or other.feature_names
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
        if state.pop("format") > FORMAT:
            raise ValueError("These Moments were stored by a newer fastreg. Upgrade to open them.")
        vars(self).update(
            state, _statistics=state["_statistics"] and Statistics(**state["_statistics"])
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
        return self._known().mean[: len(self.covariance)]

    @property
    def covariance(self) -> Array:
        """The weighted covariance matrix of X, with `weight` as its divisor."""
        return frozen(np.asarray(self._known().gram))

    def __repr__(self) -> str:
        columns = "" if self._statistics is None else f", {self._statistics.xy.shape[1]:,} columns"
        return f"Moments({self.n:,} rows{columns})"

    def _problem(
        self,
        intercept: bool = True,
        standardize: bool = False,
        penalty_weights: Any = None,
        bounds: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
        init: Any = None,
        history: bool | str = False,
    ) -> tuple[Problem, Controls]:
        data = Summarised(self._known(), self.n, self._rounding, self.feature_names)
        problem = as_problem(data, intercept, standardize, penalty_weights, bounds)
        return problem, as_controls(data, tol, max_iter, init, history)

    def fit(
        self,
        *,
        l1: float = 0,
        l2: float = 0,
        solver: Any = "auto",
        progress: bool | None = None,
        **options: Any,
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
        problem, controls = self._problem(**options)
        with requested(progress):
            return run_fit(problem, controls, self._single, l1, l2, solver)

    def path(
        self,
        *,
        l1: Any = None,
        l2: Any = 0,
        l1_ratio: float | None = None,
        n_penalties: int = 100,
        min_ratio: float | None = None,
        max_features: int | None = None,
        solver: Any = "auto",
        progress: bool | None = None,
        **options: Any,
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
        request = GridRequest(l1, l2, l1_ratio, n_penalties, min_ratio)
        problem, controls = self._problem(**options)
        with requested(progress):
            return run_path(problem, controls, self._single, request, solver, max_features)
