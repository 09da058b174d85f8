"""The least-squares table: standard errors, tests and intervals."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any, Literal, TypeAlias

import numpy as np

from fastreg._api.building import build_fit
from fastreg._api.running import blas_for, warn_of_worst
from fastreg._export import column_names, labelled_rows
from fastreg._inputs.labels import Layout
from fastreg._inputs.options import as_problem
from fastreg._inputs.sources import as_source
from fastreg._solvers.direct.identification import identified_terms, spans_constant
from fastreg._solvers.direct.qr import accurate_factor
from fastreg._solvers.direct.sandwich import LEVERAGE_POWER, covariance_of_estimates
from fastreg._solvers.dispatch import solve
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import Array, Backend, Data, FeatureNames
from fastreg.results import Fit, ReadOnly

Robust: TypeAlias = bool | Literal["HC0", "HC1", "HC2", "HC3"]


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


@np.errstate(all="ignore")
def summary(
    X: Data,
    y: Data,
    *,
    intercept: bool = True,
    weights: Data | None = None,
    robust: Robust = False,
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
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, but it is {level}.")
    data, layout = as_source(X, y, weights, feature_names)
    if data.k > 1:
        raise ValueError(f"summary takes one target, but y has {data.k}. Call it on each.")
    if weights is not None:  # lazy weights have not been counted yet
        data.n = int(np.count_nonzero(data.row_weights()))
    problem = as_problem(data, layout, intercept).with_gram()
    with blas_for(problem):
        return _run_summary(problem, layout, kind, level)


def _run_summary(problem: Problem, layout: Layout, kind: str | None, level: float) -> Summary:
    from scipy.special import stdtr, stdtrit

    data = problem.data
    n = data.n
    factor = accurate_factor(problem, 0.0)[0]
    if (dof := n - factor.rank - problem.intercept) < 1:
        raise ValueError(
            f"Standard errors need more than the {n} rows that X has, or fewer columns."
        )
    solution = solve(problem, 0.0, 0.0, SolverOptions())
    warn_of_worst([solution])
    fit = build_fit(problem, replace(layout, single=True), solution, 0.0, 0.0)
    rows = slice(not problem.intercept, 1 + layout.p)
    coef = np.concatenate([solution.intercept, fit.coef])[rows]
    identified = identified_terms(problem, factor)[rows]
    covariance = covariance_of_estimates(problem, factor, solution, dof, kind)[rows, rows]
    covariance[~identified] = covariance[:, ~identified] = np.nan
    se = np.sqrt(covariance.diagonal())
    t = coef / se
    margin = stdtrit(dof, (1 + level) / 2) * se
    about_mean = problem.intercept or spans_constant(problem, factor)
    total = problem.statistics.variance[data.p] if about_mean else problem.centred.yy[0]
    unexplained = float(fit.loss / total)
    return Summary(
        names=("intercept", *map(str, column_names(layout.feature_names, layout.p)))[rows],
        coef=coef,
        se=se,
        t=t,
        p=2 * stdtr(dof, -np.abs(t)),
        interval=coef[:, None] + margin[:, None] * (-1.0, 1.0),
        identified=identified,
        covariance=covariance,
        r2=1 - unexplained,
        adjusted_r2=1 - unexplained * (n - about_mean) / dof,
        sigma=(fit.loss * n / dof) ** 0.5,
        condition=_condition(factor.L, factor.rank, layout.p),
        n=n,
        dof=dof,
        robust=kind,
        level=level,
        fit=fit,
        uncentred=not about_mean,
    )


def _robust_kind(robust: Any) -> str | None:
    kind = {False: None, True: "HC3"}.get(robust, robust)
    if kind is not None and kind not in LEVERAGE_POWER:
        raise ValueError(
            f"robust must be True, False or one of {', '.join(LEVERAGE_POWER)}, not {robust!r}."
        )
    return kind


def _condition(L: Array, rank: int, p: int) -> float:
    if rank < p:
        return np.inf
    if p == 0:
        return 1.0
    singular_values = np.linalg.svd(L, compute_uv=False)
    return float(singular_values[0] / singular_values[-1])
