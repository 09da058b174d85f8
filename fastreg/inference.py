"""The least-squares table: standard errors, tests and intervals."""

from dataclasses import dataclass
from functools import cache
from html import escape
from importlib import import_module
from typing import Any

import numpy as np

from fastreg import _checks as checks
from fastreg._api.estimates import Estimates, estimate
from fastreg._api.small.problem import small_problem
from fastreg._api.small.summary import small_estimates
from fastreg._export import column_names, labelled_rows
from fastreg._inputs.options import as_problem
from fastreg._inputs.sources import as_source
from fastreg._kernels.table import COEF, FIGURES, HIGH, LOW, SE, TAIL, T, fill_table
from fastreg._solvers.direct.sandwich import LEVERAGE_POWER
from fastreg._types import Array, Backend, Data, FeatureNames, Names, StandardErrors
from fastreg.results import Fit, ReadOnly, quickly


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
        About the mean, or about zero if `uncentred`.
    sigma : float
        The residual standard deviation, at the mean weight.
    condition : float
        The condition number of X once centred and scaled.
    n, dof : int
        The rows of positive weight, and the residual degrees of freedom.
    robust : str or None
    level : float
    fit : Fit
    uncentred : bool
        True if there is no intercept, and the columns do not span a constant either.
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 1 took R² about zero whenever there was no row for an intercept.
        super().__setstate__({"uncentred": len(state["coef"]) == len(state["fit"].coef), **state})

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

    def _cells(self) -> list[list[str]]:
        tail = (1 - self.level) / 2
        rows = [["", "coef", "std err", "t", "p", f"{100 * tail:g}%", f"{100 * (1 - tail):g}%"]]
        for at, name in enumerate(self.names):
            figures = [
                f"{self.se[at]:.4g}",
                f"{self.t[at]:.2f}",
                f"{self.p[at]:.3g}",
                *(f"{end:.5g}" for end in self.interval[at]),
            ]
            if np.isnan(self.se[at]):
                figures = ["leverage one" if self.identified[at] else "not identified", *[""] * 4]
            rows.append([name, f"{self.coef[at]:.6g}", *figures])
        return rows

    def _caption(self) -> list[str]:
        errors = f"robust ({self.robust})" if self.robust else "classical"
        lines = [
            f"Least squares on {self.n:,} rows, {self.dof:,} residual degrees of freedom, "
            f"{errors} standard errors",
            f"R²{' (uncentred)' * self.uncentred} {self.r2:.4f}, adjusted {self.adjusted_r2:.4f}, "
            f"residual sd {self.sigma:.5g}, condition number {self.condition:.3g}",
        ]
        if (self.identified & np.isnan(self.se)).any():
            lines.append(
                "A row of leverage one is fitted exactly, so what rests on it has no robust error"
            )
        return lines

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
            for name, *cells in rows
        )
        return "\n".join([*self._caption(), "", *lines])

    def _repr_html_(self) -> str:
        head, *rows = ([escape(cell) for cell in row] for row in self._cells())
        body = "".join(
            f"<tr><th>{name}</th><td>{'</td><td>'.join(cells)}</td></tr>" for name, *cells in rows
        )
        return (
            # The classes stop a notebook from reading dollar signs in names as mathematics.
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<caption>{'<br>'.join(self._caption())}</caption>"
            f"<thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead><tbody>{body}</tbody></table>"
        )


def summary(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data | None = None,
    robust: StandardErrors = False,
    level: float = 0.95,
    feature_names: FeatureNames | None = None,
) -> Summary:
    """Fit least squares, with standard errors, t tests and confidence intervals.

    Parameters
    ----------
    X, y, intercept, feature_names
        As for `fastreg.fit`, with one target.
    weights : array of shape (n,), optional
        Precisions, as in statsmodels' WLS. Their scale changes nothing, and each row of positive
        weight adds one degree of freedom. If they count repeated rows, repeat the rows.
    robust : bool, "HC0", "HC1", "HC2" or "HC3", default False
        Use heteroskedasticity-robust standard errors. True means "HC3".
    level : float, default 0.95
        Of the confidence intervals.

    Returns
    -------
    Summary
    """
    kind = _robust_kind(robust)
    checks.confidence_level(level)
    small = small_problem(X, y, weights, intercept) if kind is feature_names is None else None
    if small and (estimates := small_estimates(small)):
        return _table(estimates, kind, level)
    data, layout = as_source(X, y, weights, feature_names)
    if data.k > 1:
        raise ValueError(f"summary takes one target, but y has {data.k}. Call it on each.")
    if weights is not None:  # lazy weights have not been counted yet
        data.n = int(np.count_nonzero(data.row_weights()))
    estimates = estimate(as_problem(data, layout, intercept), layout, kind)
    with np.errstate(all="ignore"):  # an exact fit has errors of zero
        return _table(estimates, kind, level)


@cache
def _special_functions() -> Any:
    """They take a tenth of a second to import, which other calls should not wait for."""
    return import_module("scipy.special")


def _table(estimates: Estimates, robust: str | None, level: float) -> Summary:
    special = _special_functions()
    fit = estimates.fit
    n = estimates.n
    dof = float(estimates.dof)
    first = 1 + len(fit.coef) - len(estimates.identified)  # one if there is no intercept
    figures = np.empty((FIGURES, len(estimates.identified)))
    quantile = special.stdtrit(dof, (1 + level) / 2)
    fill_table(
        fit.intercept, fit.coef, estimates.identified, estimates.covariance, quantile, figures
    )
    p_values = special.stdtr(dof, figures[TAIL])
    p_values += p_values
    for array in (figures, p_values, estimates.identified, estimates.covariance):
        array.setflags(write=False)
    unexplained = float(fit.loss / estimates.total)
    fields = {
        "coef": figures[COEF],
        "se": figures[SE],
        "t": figures[T],
        "p": p_values,
        "interval": figures[LOW : HIGH + 1].T,
        "identified": estimates.identified,
        "covariance": estimates.covariance,
        "names": _terms(fit.feature_names, len(fit.coef))[first:],
        "r2": 1 - unexplained,
        "adjusted_r2": 1 - unexplained * (n - estimates.about_mean) / dof,
        "sigma": (fit.loss * n / dof) ** 0.5,
        "condition": estimates.condition,
        "n": n,
        "dof": estimates.dof,
        "robust": robust,
        "level": level,
        "fit": fit,
        "uncentred": not estimates.about_mean,
    }
    return quickly(Summary, fields)


def _terms(names: Names | None, p: int) -> tuple[str, ...]:
    return "intercept", *(map(str, names) if names else column_names(None, p))


def _robust_kind(robust: Any) -> str | None:
    kind = {False: None, True: "HC3"}.get(robust, robust)
    if kind is not None and kind not in LEVERAGE_POWER:
        raise ValueError(
            f"robust must be True, False or one of {', '.join(LEVERAGE_POWER)}, not {robust!r}."
        )
    return kind
