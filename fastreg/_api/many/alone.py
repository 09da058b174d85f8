"""One of many fits from its own rows, by the planner, as `fit` and `summary` would make it."""

import numpy as np

from fastreg._api.estimates import estimate
from fastreg._api.fit import run_fit
from fastreg._api.many.job import Job, counts_of
from fastreg._inputs.labels import Layout
from fastreg._inputs.options import as_problem
from fastreg._inputs.rows import Rows
from fastreg._inputs.stacks import is_whole
from fastreg._kernels.many.batch import COEF, INTERCEPT, LOSS, R2, RANK, UNKNOWN, N, Records
from fastreg._solvers.problem import SolverOptions
from fastreg._solvers.variance.robust import Errors


def fit_alone(job: Job, records: Records, number: int, record: int) -> bool:
    """Fill a record, and say whether its fit gave no warning."""
    model = job.model
    member = job.member(number)
    X, y, weights = job.data.of(member.problem, member.rows)
    usable = is_whole(X, y, weights) & (weights > 0)
    n = int(np.count_nonzero(usable))
    out = records.figures[record]
    counts = counts_of(records)[record]
    out[LOSS:] = np.nan
    counts[N] = n
    counts[RANK] = 0
    if n < model.min_rows or not member.is_complete:
        return True

    weights = weights * member.fading(usable)
    rows = usable & (weights > 0)
    given = None if (weights[rows] == 1).all() else weights[rows]
    layout = Layout(X.shape[1], single=True)
    own = Rows(X[rows], y[rows], given, job.data.rounding, layout)
    problem = as_problem(own.source(), layout, model.intercept, bounds=model.bounds)
    fit = run_fit(problem, SolverOptions(), layout, model.l1, model.l2)
    out[LOSS] = fit.loss
    out[R2] = fit.score(own.X, own.y, given)
    out[INTERCEPT] = fit.intercept
    out[COEF : COEF + layout.p] = fit.coef
    counts[RANK] = UNKNOWN if fit.rank is None else fit.rank
    if model.se and fit.rank is not None and n > fit.rank + model.intercept:
        estimates = estimate(problem, layout, Errors(model.robust))
        errors = np.where(estimates.identified, np.sqrt(estimates.covariance.diagonal()), np.nan)
        out[len(out) - len(errors) :] = errors
    return fit.converged
