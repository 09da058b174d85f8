"""The least-squares table: standard errors, tests and intervals."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from ._types import Array, frozen
from .data import threads
from .data.block import CACHED_VALUES, Block
from .data.dense import MULTIPLY, Dense
from .data.inputs import as_source
from .fitting import run_fit
from .options import as_problem
from .problem import Controls, Problem
from .results import Fit, ReadOnly
from .solvers.factor import Factor, noise
from .solvers.qr import accurate_factor

_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


@dataclass(frozen=True, eq=False, repr=False)
class Summary(ReadOnly):
    """A table with a row for the intercept, if there is one, and then each column of X.

    Attributes
    ----------
    names : tuple of str
    coef, se, t, p : ndarray
        The estimates, their standard errors, and two-sided t tests against zero.
    interval : ndarray of shape (rows, 2)
        Confidence intervals at `level`.
    identified : ndarray of bool
        False where dependent columns leave a coefficient undetermined. It then holds the
        minimum-norm value, and its other figures are NaN.
    covariance : ndarray
        Of the estimates.
    r2, adjusted_r2 : float
        About the mean, or about zero without an intercept.
    sigma : float
        The residual standard deviation, at the mean weight.
    condition : float
        The condition number of X once centred and scaled.
    n, dof : int
        The rows of positive weight, and the residual degrees of freedom.
    robust : str or None
    level : float
    fit : Fit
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
            rows.append(
                [
                    name,
                    f"{self.coef[at]:.6g}",
                    *(figures if self.identified[at] else ["not identified", "", "", "", ""]),
                ]
            )
        return rows

    def _caption(self) -> list[str]:
        errors = f"robust ({self.robust})" if self.robust else "classical"
        return [
            f"Least squares on {self.n:,} rows, {self.dof:,} residual degrees of freedom, "
            f"{errors} standard errors",
            f"R² {self.r2:.4f}, adjusted {self.adjusted_r2:.4f}, "
            f"residual sd {self.sigma:.5g}, condition number {self.condition:.3g}",
        ]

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


def _scatter_of_scores(
    block: Block,
    basis: Array,
    centre: Array,
    offset: float,
    intercept: bool,
    weight: float,
    power: int,
) -> Array:
    """The sum of `(share * residual)**2 / (1 - leverage)**power * outer(z, z)` over the rows.

    `basis` holds the whitening rows, then the coefficients; z is the whitened row, then a one.
    """
    X = block.X if isinstance(block.X, Dense) else block.X.row_major
    y = block.y(0)
    size = len(basis)
    shares = (block.weights if len(block.weights) else np.ones(X.n)) / weight
    step = max(2 * CACHED_VALUES // X.p, 256)

    @threads.serial()
    def part(start: int, stop: int) -> Array:
        sums, zero = np.zeros((size, size)), np.zeros(size)
        for rows in threads.slices(start, stop, step):
            Z = X.rows(rows).times(basis, centre)
            squares = (shares[rows] * (y[rows] - offset - Z[-1])) ** 2
            Z[-1] = intercept
            if power:  # a row of leverage one has no residual, and tells nothing of the variance
                slack = 1 - shares[rows] * np.einsum("ki,ki->i", Z, Z)
                squares = np.where(slack > 1e-10, squares / np.maximum(slack, 1e-10) ** power, 0.0)
            sums += Dense(Z.T).cross(zero, Dense(Z.T), zero, frozen(squares))[0]
        return sums

    return threads.total(part, X.n, 2 * MULTIPLY * X.n * X.p**2)


def _identified(problem: Problem, factor: Factor) -> Array:
    """For the intercept and each column: whether no dependence can change its coefficient."""
    centred = problem.centred()
    known, moves_intercept = centred.sd > 0, centred.centre[centred.sd == 0].any()
    if factor.dependence:
        columns, T = factor.dependence.columns, factor.dependence.combination
        known[columns] = known[factor.basic[T.any(axis=1)]] = False
        levels = noise(problem, centred, problem.ridge(0))
        constant = centred.centre[columns] - centred.centre[factor.basic] @ T
        moves_intercept |= (
            np.abs(constant) > 100 * (levels[columns] + levels[factor.basic] @ np.abs(T))
        ).any()
    return np.append(not moves_intercept, known)


def _covariance(problem: Problem, factor: Factor, fit: Fit, dof: int, robust: str | None) -> Array:
    data, centred, whitening = problem.data, problem.centred(), factor.whitening(problem.data.p)
    whitening = whitening[factor.scale > 0]
    effects = np.zeros(
        (data.p + 1, len(whitening) + 1)
    )  # of each whitened coordinate, and the mean
    effects[1:, :-1], effects[0] = whitening.T, np.append(-whitening @ centred.centre, 1.0)
    if robust is None:
        return fit.loss / dof * effects @ effects.T
    operands = (
        np.vstack([whitening, fit.coef]),
        centred.centre,
        centred.y_centre[0],
        problem.intercept,
    )
    scatter = data.total(_scatter_of_scores, *operands, data.weight, _LEVERAGE_POWER[robust])
    return (data.n / dof if robust == "HC1" else 1.0) * effects @ scatter @ effects.T


@np.errstate(all="ignore")
def summary(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    weights: Any = None,
    robust: bool | str = False,
    level: float = 0.95,
) -> Summary:
    """Fit least squares, with standard errors, t tests and confidence intervals.

    Parameters
    ----------
    X, y, intercept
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
    from scipy.special import stdtr, stdtrit

    kind = {False: None, True: "HC3"}.get(robust, robust)  # type: ignore[arg-type]
    if kind is not None and kind not in _LEVERAGE_POWER:
        raise ValueError(
            f"robust must be True, False or one of {', '.join(_LEVERAGE_POWER)}, not {robust!r}."
        )
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, but it is {level}.")
    data, _ = as_source(X, y, weights)
    if data.k > 1:
        raise ValueError(f"summary takes one target, but y has {data.k}. Call it on each.")
    problem = as_problem(data, intercept, False, None, None)
    factor = accurate_factor(problem, 0.0)[0]
    n = data.n = data.n if data.block else int(np.count_nonzero(data.row_weights()))
    if (dof := n - factor.rank - problem.intercept) < 1:
        raise ValueError(
            f"Standard errors need more than the {n} rows that X has, or fewer columns."
        )
    fit, rows = run_fit(problem, Controls(), True, 0, 0, "auto"), slice(not problem.intercept, None)
    coef, identified = np.append(fit.intercept, fit.coef)[rows], _identified(problem, factor)[rows]
    covariance = _covariance(problem, factor, fit, dof, kind)[rows, rows]
    covariance[~identified] = covariance[:, ~identified] = np.nan
    se = np.sqrt(covariance.diagonal())
    margin = stdtrit(dof, (1 + level) / 2) * se
    unexplained = float(fit.loss / problem.centred().yy[0])
    return Summary(
        names=("intercept", *map(str, data.names or (f"x{j}" for j in range(data.p))))[rows],
        coef=coef,
        se=se,
        t=coef / se,
        p=2 * stdtr(dof, -np.abs(coef / se)),
        interval=np.column_stack([coef - margin, coef + margin]),
        identified=identified,
        covariance=covariance,
        r2=1 - unexplained,
        adjusted_r2=1 - unexplained * (n - problem.intercept) / dof,
        sigma=(fit.loss * n / dof) ** 0.5,
        condition=float(np.linalg.cond(factor.L)) if factor.rank == data.p else np.inf,
        n=n,
        dof=dof,
        robust=kind,
        level=level,
        fit=fit,
    )
