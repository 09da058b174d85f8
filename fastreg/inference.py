"""The least-squares table: standard errors, tests and intervals."""

import math
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg import _checks as checks
from fastreg._api import table_text
from fastreg._api.estimates import Estimates, estimate, estimate_family, estimate_within
from fastreg._api.small.problem import small_problem, small_rows
from fastreg._api.small.summary import small_estimates
from fastreg._data.convert import as_matrix
from fastreg._data.matrix import Matrix
from fastreg._export import as_frame, column_names, labelled_rows
from fastreg._inputs.families import as_family, for_family
from fastreg._inputs.groups import label_columns
from fastreg._inputs.labels import require_same_rows
from fastreg._inputs.options import as_problem
from fastreg._inputs.panel import Panel, read_panel, robust_kind
from fastreg._inputs.prediction import Formula, apply_to_rows, as_precisions, fitted_values, to_mean
from fastreg._inputs.restrictions import as_restrictions, as_values
from fastreg._inputs.rows import Rows, read_given
from fastreg._kernels.table import COEF, FIGURES, HIGH, LOW, SE, TAIL, T, fill_table
from fastreg._solvers.variance.robust import Errors
from fastreg._solvers.variance.sampling import Sampling
from fastreg._types import (
    Array,
    Backend,
    Data,
    FamilyName,
    FeatureNames,
    Missing,
    Names,
    StandardErrors,
)
from fastreg.results import Fit, ReadOnly, layout_of, quickly

_PLAIN = Panel(Errors())


class FTest(float):
    """An F test. As a number it is its statistic.

    Attributes
    ----------
    statistic, p : float
        They are NaN if the covariance cannot support the test, as with more restrictions than
        clusters.
    dof : (int, int)
        The number of independent restrictions, and the degrees of freedom of the errors. For a
        family those are infinite, and the test is Wald's chi-squared over the restrictions.
    """

    dof: tuple[int, float]

    def __new__(cls, statistic: float, restrictions: int, error_dof: float) -> "FTest":
        test = super().__new__(cls, statistic)
        test.dof = restrictions, error_dof
        return test

    def __getnewargs__(self) -> Any:
        return self.statistic, *self.dof

    @property
    def statistic(self) -> float:
        return float(self)

    @property
    def p(self) -> float:
        if self.dof[1] == np.inf:
            return float(_special_functions().chdtrc(self.dof[0], self.dof[0] * self.statistic))
        return float(_special_functions().fdtrc(*self.dof, self.statistic))

    def __repr__(self) -> str:
        return f"F({self.dof[0]:,}, {self.dof[1]:,}) = {self.statistic:.5g}, p = {self.p:.3g}"


@dataclass(frozen=True, eq=False)
class Prediction(ReadOnly):
    """Predictions with their uncertainty. For one row, each array loses its first axis.

    Attributes
    ----------
    mean, se : ndarray of shape (n,)
        The fitted value and its standard error. That is NaN, as are the intervals, for a row that
        breaks a dependence which all the fitted rows obey.
    interval : ndarray of shape (n, 2)
        For the mean of y at such rows.
    prediction_interval : ndarray of shape (n, 2)
        For one new y, with normal noise of the table's `sigma`. It is NaN for a family.
    level : float
    """

    mean: Array
    se: Array
    interval: Array
    prediction_interval: Array
    level: float

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Make a frame with a row for each prediction.

        Parameters
        ----------
        backend : "pandas" or "polars", default "pandas"

        Returns
        -------
        DataFrame
            Its columns are "mean", "se", "low", "high", "prediction_low" and "prediction_high".
        """
        names = "mean", "se", "low", "high", "prediction_low", "prediction_high"
        columns = self.mean, self.se, *self.interval.T, *self.prediction_interval.T
        return as_frame(dict(zip(names, map(np.atleast_1d, columns), strict=True)), {}, backend)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(ReadOnly):
    """A table with a row for the intercept, if there is one, and then each column of X.

    Attributes
    ----------
    names : tuple of str
    coef, se, t, p : ndarray
        The estimates, their standard errors, and two-sided t tests against zero. A robust error is
        NaN if the estimate rests on a row of leverage one, such as the only member of a level.
    interval : ndarray of shape (rows, 2)
        Confidence intervals at `level`.
    identified : ndarray of bool
        False where dependent columns leave a coefficient undetermined. It then holds the
        minimum-norm value, and its other figures are NaN.
    covariance : ndarray
        Of the estimates.
    r2, adjusted_r2 : float
        About the mean, or about zero if `uncentred`. For a family, the share of the deviance.
    sigma : float
        The residual standard deviation, at the mean weight; for a family, of deviance residuals.
    condition : float
        The condition number of X once centred and scaled. Past 500 columns it is an estimate.
    n, dof : int
        The rows that were fitted, and the residual degrees of freedom.
    robust : str or None
    level : float
    fit : Fit
    uncentred : bool
        True if there is no intercept, and the columns do not span a constant either.
    n_clusters : int, (int, int) or None
        The number of clusters, or with two-way clustering that of each way.
    cluster_names : tuple
    lags : int or None
    absorbed : dict or None
        The number of levels of each absorbed effect, by its name.
    n_singletons : int
        The rows that were left out for being alone in an absorbed level.
    within_r2 : float or None
        The share that X explains of what the absorbed effects leave of y. `r2` counts the effects.
    """

    names: tuple[str, ...]
    coef: Array
    se: Array
    t: Array
    p: Array
    interval: Array
    identified: Array
    covariance: Array
    r2: float
    adjusted_r2: float
    sigma: float
    condition: float
    n: int
    dof: int
    robust: str | None
    level: float
    fit: Fit
    uncentred: bool
    _sampling: Sampling
    _overall_f: tuple[float, int] | None = None
    _mean_weight: float = 1.0
    n_clusters: int | tuple[int, int] | None = None
    cluster_names: Names = ()
    lags: int | None = None
    absorbed: dict[Any, int] | None = None
    n_singletons: int = 0
    within_r2: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sampling": self._sampling._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        p = len(state["fit"].coef)
        has_intercept = len(state["coef"]) > p
        # Format 1 took R² about zero whenever there was no row for an intercept.
        state = {"uncentred": not has_intercept, **state}
        if "_sampling" in state:
            state["_sampling"] = Sampling(**state["_sampling"])
        else:
            state["_sampling"] = Sampling.of_covariance(state["covariance"], p, has_intercept)
        super().__setstate__(state)

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Make a frame with the table's rows.

        Parameters
        ----------
        backend : "pandas" or "polars", default "pandas"

        Returns
        -------
        DataFrame
            Its columns are "coef", "se", "t", "p", the interval's "low" and "high", and
            "identified". The rows' names are the index in pandas, and the column "term" in Polars.
        """
        columns = {name: getattr(self, name) for name in ("coef", "se", "t", "p")}
        columns.update(
            low=self.interval[:, 0], high=self.interval[:, 1], identified=self.identified
        )
        return labelled_rows(self.names, columns, backend)

    @property
    def n_dropped(self) -> int:
        """The rows that were left out for a missing value."""
        return self.fit.n_dropped

    @property
    def test_dof(self) -> float:
        """That of the tests: `dof`, one less than the fewest clusters, or infinity for a family."""
        return _test_dof(self.dof, self.n_clusters, self.fit.family)

    @property
    def z(self) -> Array:
        """Another name for `t`, as a family's tests use the normal distribution."""
        return self.t

    @property
    def deviance(self) -> float:
        """The weighted sum over all rows. For least squares, that of the squared residuals."""
        return float(self.fit.loss * self.n * self._mean_weight)

    @property
    def f(self) -> FTest:
        """The test that all coefficients but the intercept are zero, with the table's errors."""
        if self._overall_f is not None:
            return FTest(*self._overall_f, self.test_dof)
        slopes = np.eye(len(self.coef))[len(self.coef) - len(self.fit.coef) :]  # in format 1
        is_known = len(slopes) and self.identified.all()
        return self.f_test(slopes) if is_known else FTest(np.nan, len(slopes), self.test_dof)

    @np.errstate(all="ignore")
    def f_test(self, restrictions: Any, value: ArrayLike = 0.0) -> FTest:
        """Test linear restrictions on the coefficients, with the table's standard errors.

        Parameters
        ----------
        restrictions : name, sequence of names, or array of shape (restrictions, len(names))
            Names say that those coefficients equal `value`, and a category column stands for all
            its levels. A matrix R says that ``R @ coef`` does.
        value : float or array of shape (restrictions,), default 0

        Returns
        -------
        FTest
        """
        R = as_restrictions(restrictions, self.names, self.fit)
        excess = R @ self.coef - as_values(value, R)
        forms = np.pad(R, ((0, 0), (1 + len(self.fit.coef) - len(self.coef), 0)))
        is_determined = self._sampling.are_estimable(forms) | ~R[:, ~self.identified].any(axis=1)
        if not is_determined.all():
            involved = R[~is_determined].any(axis=0) & ~self.identified
            raise ValueError(
                f"{[self.names[at] for at in np.flatnonzero(involved)[:10]]} are not identified, "
                "so these restrictions cannot be tested. Drop a column that others determine."
            )
        forms = np.pad(forms, ((0, 0), (0, len(self._sampling.centre) - len(self.fit.coef))))
        return FTest(*self._sampling.wald(forms, excess), self.test_dof)

    def predict(
        self,
        X: Data,
        offset: Data | None = None,
        *,
        weights: Data | None = None,
        missing: Missing = "raise",
    ) -> Prediction:
        """Predict y, with intervals at the table's level.

        Parameters
        ----------
        X, offset, missing
            As for `Fit.predict`.
        weights : array of shape (n,), optional
            The precisions of the new rows, on the scale of the fit's weights. By default each has
            the mean weight. They change only `prediction_interval`.

        Returns
        -------
        Prediction
        """
        if self.absorbed:
            raise ValueError(
                "Absorbed effects have no standard errors, so there are no intervals. Put them in "
                "X as category columns, or use table.fit.predict for a row of the mean effect."
            )
        formula = Formula(self._mean_and_variance, (2,), layout_of(self.fit))
        mean, variance = np.asarray(apply_to_rows(formula, X, missing)).T
        noise: Any = self.sigma**2
        if weights is not None:
            require_same_rows(X=X, weights=weights)
            noise *= self._mean_weight / as_precisions(weights, np.size(mean)).reshape(mean.shape)
        quantile = _special_functions().stdtrit(self.test_dof, (1 + self.level) / 2)
        with np.errstate(invalid="ignore"):  # two-way clustering can leave a variance negative
            se, total_sd = np.sqrt(variance), np.sqrt(variance + noise)
        of_mean, of_new_y = (
            np.stack([mean - quantile * sd, mean + quantile * sd], axis=-1) for sd in (se, total_sd)
        )
        family = self.fit.family
        mean, of_mean, of_new_y = (
            to_mean(values, X, trailing, family, offset, False, missing)
            for values, trailing in ((mean, 0), (of_mean, 1), (of_new_y, 1))
        )
        if own := as_family(family):
            return Prediction(mean, se * own.variance(mean), of_mean, of_new_y * np.nan, self.level)
        return Prediction(mean, se, of_mean, of_new_y, self.level)

    def _mean_and_variance(self, X: Matrix) -> Array:
        mean = fitted_values(self.fit.coef[None], self.fit.intercept, X)[0]
        rows = X if X.p else as_matrix(np.zeros((X.n, 1)))  # as the fit saw an X of no columns
        return np.array([mean, self._sampling.variances(rows)])

    def __repr__(self) -> str:
        return table_text.as_text(self)

    def _repr_html_(self) -> str:
        return table_text.as_html(self)


def summary(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data | None = None,
    robust: StandardErrors = False,
    cluster: Data | None = None,
    lags: int | None = None,
    absorb: Data | None = None,
    level: float = 0.95,
    feature_names: FeatureNames | None = None,
    missing: Missing = "raise",
    family: FamilyName = "gaussian",
    offset: Data | None = None,
) -> Summary:
    """Fit without a penalty, and give standard errors, tests and confidence intervals.

    Parameters
    ----------
    X, y, intercept, feature_names, missing, family, offset
        As for `fastreg.fit`, with one target. The first level of each category column is its
        reference, and has no dummy. Without an intercept or effects, the first such column keeps
        all its levels.
    weights : array of shape (n,), optional
        Precisions, as in statsmodels' WLS. Their scale changes nothing, and each row of positive
        weight adds one degree of freedom. If they count repeated rows, repeat the rows.
        For "binomial" and "poisson" they are counts of trials or exposures, so their scale matters.
    robust : bool, "HC0", "HC1", "HC2" or "HC3", default False
        Use heteroskedasticity-robust standard errors. True means "HC3".
    cluster : one column of labels or two, optional
        Use one-way or two-way clustered errors, with pyfixest's small-sample corrections.
    lags : int, optional
        Use Newey-West errors over this many rows, which must be in time order.
    absorb : columns of labels, optional
        Fixed effects, which are fitted but not shown. They take the place of the intercept. Rows
        that are alone in a level are left out.
    level : float, default 0.95
        Of the confidence intervals.

    Returns
    -------
    Summary
    """
    kind = robust_kind(robust, cluster, lags)
    checks.confidence_level(level)
    if as_family(family) and absorb is not None:
        raise ValueError(
            f'absorb needs family="gaussian", but it is "{family}". Put the effects in X as '
            "category columns."
        )
    quick = kind is cluster is lags is absorb is feature_names is offset is None
    quick = quick and family == "gaussian"
    small = small_problem(X, y, weights, intercept) if quick and missing == "raise" else None
    if small and (estimates := small_estimates(small)):
        return _table(estimates, _PLAIN, level, _mean_weight(small.weights))
    labels = label_columns(cluster, "cluster") | label_columns(absorb, "absorb")
    require_same_rows(X=X, y=y, weights=weights, offset=offset, **labels)
    given = read_given(X, y, weights, feature_names, missing, offset=offset)
    if (k := math.prod(given.targets.values.shape[1:])) > 1:
        raise ValueError(f"summary takes one target, but y has {k}. Call it on each.")
    panel = read_panel(given, kind, cluster, lags, absorb)
    has_constant = checks.flag(intercept, "intercept") or absorb is not None
    rows = given.rows(references=list(given.features.categories or ())[not has_constant :])
    rows = for_family(rows, family)
    estimates = _estimate(rows, intercept, panel, quick and small is None)
    with np.errstate(all="ignore"):  # an exact fit has errors of zero
        return _table(estimates, panel, level, _mean_weight(rows.weights))


def _estimate(rows: Rows, intercept: bool, panel: Panel, quick: bool) -> Estimates:
    if panel.effects:
        return estimate_within(rows, panel.errors, panel.effects)
    small = small_rows(rows, intercept) if quick else None
    if small and (estimates := small_estimates(small)):
        return estimates
    data = rows.source()
    if rows.weights is not None:  # lazy weights have not been counted yet
        data.n = int(np.count_nonzero(data.row_weights()))
    problem = as_problem(data, rows.layout, intercept)
    if rows.layout.family != "gaussian":
        return estimate_family(rows, problem, panel.errors)
    return estimate(problem, rows.layout, panel.errors)


def _mean_weight(weights: Any) -> float:
    if weights is None or len(weights) == 0:
        return 1.0
    weights = np.asarray(weights, float)
    return float(weights.sum() / np.count_nonzero(weights))


@cache
def _special_functions() -> Any:
    """They take a tenth of a second to import, which other calls should not wait for."""
    return import_module("scipy.special")


def _test_dof(dof: int, n_clusters: Any, family: str) -> float:
    """A family has z tests, which are t tests with infinite degrees of freedom."""
    if family != "gaussian":
        return np.inf
    return dof if n_clusters is None else int(np.min(n_clusters)) - 1


def _table(estimates: Estimates, panel: Panel, level: float, mean_weight: float) -> Summary:
    special = _special_functions()
    fit = estimates.fit
    n = estimates.n
    dof = estimates.dof
    fields = {} if panel is _PLAIN else _panel_fields(estimates, panel)
    test_dof = float(_test_dof(dof, fields.get("n_clusters"), fit.family))
    first = 1 + len(fit.coef) - len(estimates.identified)  # one if there is no intercept
    figures = np.empty((FIGURES, len(estimates.identified)))
    quantile = special.stdtrit(test_dof, (1 + level) / 2)
    fill_table(
        fit.intercept, fit.coef, estimates.identified, estimates.covariance, quantile, figures
    )
    p_values = special.stdtr(test_dof, figures[TAIL])
    p_values += p_values
    for array in (figures, p_values, estimates.identified, estimates.covariance):
        array.setflags(write=False)
    unexplained = float(fit.loss / estimates.total)
    fields |= {
        "coef": figures[COEF],
        "se": figures[SE],
        "t": figures[T],
        "p": p_values,
        "interval": figures[LOW : HIGH + 1].T,
        "identified": estimates.identified,
        "covariance": estimates.covariance,
        "names": _terms(fit.feature_names, len(fit.coef))[first:],
        "r2": 1 - unexplained,
        "adjusted_r2": 1 - unexplained * (n - estimates.about_mean) / (dof or np.nan),
        "sigma": (fit.loss * n / (dof or np.nan)) ** 0.5,
        "condition": estimates.condition,
        "n": n,
        "dof": dof,
        "robust": panel.errors.robust,
        "level": level,
        "fit": fit,
        "uncentred": not estimates.about_mean,
        "_sampling": estimates.sampling,
        "_overall_f": estimates.overall_f,
        "_mean_weight": mean_weight,
    }
    return quickly(Summary, fields)


def _panel_fields(estimates: Estimates, panel: Panel) -> dict[str, Any]:
    fields: dict[str, Any] = {"lags": panel.errors.lags, "n_singletons": panel.n_singletons}
    if clusters := panel.errors.clusters:
        fields["n_clusters"] = clusters.sizes[0] if len(clusters.sizes) == 1 else (*clusters.sizes,)
        fields["cluster_names"] = panel.cluster_names
    if panel.effects:
        fields["absorbed"] = dict(zip(panel.effect_names, panel.effects.sizes, strict=True))
        fields["within_r2"] = float(1 - np.divide(estimates.fit.loss, estimates.within_total or 0))
    return fields


def _terms(names: Names | None, p: int) -> tuple[str, ...]:
    return "intercept", *(map(str, names) if names else column_names(None, p))
