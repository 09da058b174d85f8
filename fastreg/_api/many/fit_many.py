"""`fastreg.fit_many`: a fit for each problem of a stack, or for each group of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg._api.many import workspace
from fastreg._api.many.job import Job, Member, Tally, as_model, sorted_by
from fastreg._api.many.stages import solve_all
from fastreg._inputs.groups import as_labels, label_columns
from fastreg._inputs.labels import require_same_rows
from fastreg._inputs.missing import drops_missing
from fastreg._inputs.stacks import as_stack
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.many.batch import Records
from fastreg._kernels.many.groups import GroupSpace, fit_groups, locate
from fastreg._kernels.many.rows import Rows
from fastreg._planning import costs
from fastreg._runtime.progress import requested
from fastreg._types import Array, Bounds, Data, FeatureNames, Missing, Range, StandardErrors
from fastreg.fits import Fits

BLOCK = 256  # rows that are read at a time, or half as many from `BROAD` columns
BROAD = 15


def fit_many(
    X: Data,
    y: Data,
    *,
    groups: Data | None = None,
    l1: float = 0,
    l2: float = 0,
    bounds: Bounds | None = None,
    intercept: bool = True,
    weights: Data | None = None,
    missing: Missing = "raise",
    se: StandardErrors = False,
    min_rows: int | None = None,
    progress: bool | None = None,
    feature_names: FeatureNames | None = None,
) -> Fits:
    """Fit each problem of a stack, or each group of rows. Each fit equals `fit` on its rows.

    Parameters
    ----------
    X : array of shape (m, n, p), or an array or a data frame of shape (n, p)
    y, weights : arrays of shape (m, n) or (n,)
        The m problems share whichever of X, y and `weights` has no axis for them.
    groups : n labels, or several columns of them, optional
        Fit the rows of each label, which may come in any order. This excludes a stack.
    l1, l2, bounds, intercept, progress, feature_names
        As for `fastreg.fit`.
    missing : "raise" or "drop", default "raise"
        With "drop", a row with a missing value in any argument is left out of its fit.
    se : bool, "HC0", "HC1", "HC2" or "HC3", default False
        Give standard errors, as `summary` does. True means classical ones. For least squares only.
    min_rows : int, optional
        A fit with fewer rows is NaN. The default is the number of unpenalised coefficients, with
        the intercept. Dropped rows and those of weight zero do not count.

    Returns
    -------
    Fits
        It has a row for each problem, or for each group in the sorted order of its `labels`.

    Examples
    --------
    >>> fits = fit_many([0, 1, 0, 1], [1, 3, 5, 4], groups=["b", "b", "a", "a"])
    >>> fits.labels, fits.coef.ravel()
    (array(['a', 'b'], dtype=object), array([-1.,  2.]))
    """
    drop = drops_missing(missing)
    require_same_rows(X=X, y=y, weights=weights, **label_columns(groups, "groups"))
    data = as_stack(X, y, weights, feature_names)
    if groups is not None and not data.layout.single:
        raise ValueError("With groups, X must have shape (n, p), and y and weights shape (n,).")
    model = as_model(data.layout, l1, l2, bounds, intercept, se, min_rows)
    labels = None if groups is None else as_labels(groups, data.n, "groups")
    with requested(progress):
        solved = solve_all(_EachGroup(data, sorted_by(labels, data.n, drop), model, drop))
    return Fits(
        **solved.per_fit,
        kind="stack" if labels is None else "groups",
        has_intercept=model.intercept,
        l1=model.l1,
        l2=model.l2,
        n_dropped=int(solved.dropped.sum()),
        route=solved.route,
        solver="cholesky" if model.is_smooth else "cd",
        feature_names=data.layout.feature_names,
        labels=None if labels is None else labels.values,
        label_names=None if labels is None else labels.names,
    )


class _EachGroup(Job):
    @property
    def count(self) -> int:
        return self.data.problems * (len(self.groups.bounds) - 1)

    @property
    def fits(self) -> int:
        return self.count

    def record_of(self, fits: Array) -> Array:
        return fits

    @property
    def mean_rows(self) -> float:
        return self.units / max(self.count, 1)

    def seconds(self) -> float:
        p = self.data.layout.p
        reads = self.units * costs.row_in_lanes(p) * (1 + 4 * bool(self.model.robust))
        return reads + self.count * costs.fit_in_lanes(p, self.model.is_smooth)

    def workspace(self) -> float:
        p = self.data.layout.p
        return 4 * workspace.values_of_a_batch(p) + 3 * BLOCK * p

    def task(self, rows: Rows, dtype: Any, records: Records) -> Callable[[Range], Tally]:
        p = self.data.layout.p
        short = min(costs.SHORT_FIT, costs.SHORT_FIT_VALUES // (p + 2))

        def solve(units: Range) -> Tally:
            fits = self._first_fit_from(units[0]), self._first_fit_from(units[1])
            space = GroupSpace(
                workspace.new_panel(
                    p, BLOCK if p < BROAD else BLOCK // 2, rows.weighted, dtype, short * LANES
                ),
                workspace.new_sums(p, dtype),
                workspace.sums_of_a_batch(p, dtype),
                workspace.new_batch(p, self.model),
                np.zeros(1, np.intp),
                short,
            )
            method = workspace.new_method(self.model, self.data.rounding, dtype)
            sandwich = workspace.new_sandwich(self.model, p, dtype)
            fit_groups(rows, self.groups.bounds, fits, method, sandwich, space, records)
            return Tally(space.dropped, bool(space.panel.is_invalid[0]))

        return solve

    def _first_fit_from(self, unit: int) -> int:
        problem, position = divmod(unit, max(self.positions, 1))
        groups = len(self.groups.bounds) - 1
        return problem * groups + int(np.searchsorted(self.groups.bounds, position))

    def member(self, fit: int) -> Member:
        problem, positions = locate(self.groups.bounds, fit)
        return Member(problem, self.groups.rows(slice(*positions)))
