"""Hunt for small changes that cost much time: python -m bench.races.cliffs

Each kind of problem is timed as it is, and after each change. A change that adds no real work is
flagged if it costs over three times as much. Any problem is flagged if it loses to scikit-learn or
SciPy, where the rival's answer is as good. The exit status is 1 if anything is flagged.
"""

import argparse
import re
import subprocess
import sys
import warnings
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.sparse as sp
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import fastreg

from .. import problems
from .common import fastest

MOST_RATIO = 3
OBJECTIVE_ACCURACY = 1e-6  # of var(y): how far a rival's lasso may be above ours
FITTED_ACCURACY = 1e-8  # of sd(y): how far its fitted values may be from ours, for a linear system


@dataclass(frozen=True)
class Job:
    call: str  # "fit", "path", "cv", "loo" or "summary"
    X: object
    y: np.ndarray
    l1: object = 0.0
    l2: object = 0.0
    non_negative: bool = False
    penalty_weights: object = None
    setting: object = nullcontext

    def ours(self):
        if self.call == "summary":
            return fastreg.summary(self.X, self.y).fit
        options = {"l1": self.l1, "l2": self.l2, "penalty_weights": self.penalty_weights}
        if self.non_negative:
            options |= {"bounds": (0, np.inf), "intercept": False}
        if self.call in ("cv", "loo"):
            folds = "loo" if self.call == "loo" else 5
            return fastreg.cv(self.X, self.y, folds=folds, **options).best
        result = getattr(fastreg, self.call)(self.X, self.y, **options)
        return result[-1] if self.call == "path" else result

    def rival(self, tol):
        """The coefficients that a rival finds: for a path its last, and for validation its best."""
        X, y, n = self.X, self.y, len(self.y)
        if self.non_negative:
            return np.transpose(
                [scipy.optimize.nnls(X, t, maxiter=10**6)[0] for t in np.atleast_2d(y.T)]
            )
        settings = {"tol": tol, "max_iter": 3000}
        if self.call == "loo":
            return linear_model.RidgeCV(self.l2 * (n - 1)).fit(X, y).coef_.T
        if self.call == "cv":
            return linear_model.LassoCV(alphas=self.l1 / 2, **settings).fit(X, y).coef_
        if np.any(self.l1):
            tall = not sp.issparse(X) and n > X.shape[1]
            model = linear_model.Lasso(warm_start=True, precompute=tall, **settings)
            if self.call == "path" and tall and y.ndim == 1:
                X, y = np.asarray(X - np.mean(X, axis=0), float), y - y.mean()
                return linear_model.lasso_path(X, y, alphas=self.l1 / 2, **settings)[1][:, -1]
            for l1 in np.atleast_1d(self.l1):
                model.set_params(alpha=l1 / 2).fit(X, y)
            return model.coef_.T
        if not np.any(self.l2):
            return linear_model.LinearRegression(tol=tol).fit(X, y).coef_.T
        for l2 in np.atleast_1d(self.l2):
            model = linear_model.Ridge(l2 * n, tol=tol).fit(X, y)
        return model.coef_.T

    def is_as_good(self, coef, fit):
        if self.call in ("cv", "loo"):
            return True  # their folds and penalties differ a little, so only the time is compared
        coef = coef.reshape(fit.coef.shape).astype(float)
        if not (fit.l1 or self.non_negative):
            difference = np.linalg.norm(np.asarray(self.X @ (coef - fit.coef)).std(axis=0))
            return difference < FITTED_ACCURACY * np.linalg.norm(self.y.std(axis=0))
        residuals = self.y - np.asarray(self.X @ coef)
        residuals -= 0 if self.non_negative else residuals.mean(axis=0)
        penalty = fit.l1 * np.abs(coef).sum(axis=0) + fit.l2 * (coef**2).sum(axis=0)
        return np.all(
            (residuals**2).mean(axis=0) + penalty - fit.objective
            < OBJECTIVE_ACCURACY * self.y.var()
        )


def kinds():
    """Each is a name and a job. The sizes are awkward, and no solver was tuned to them."""
    shapes = {
        "small": problems.dense(211, 7),
        "tall": problems.dense(30_011, 53, 20),
        "broad": problems.dense(5003, 401, 40),
        "wide": problems.dense(151, 4001, 20),
        "tall sparse": problems.sparse(30_011, 2503, 0.003),
        "wide sparse": problems.sparse(1201, 20_011, 0.005),
        "dummies": problems.one_hot(40_009, 1500, factors=3),
    }
    for shape, (X, y) in shapes.items():
        top = fastreg.path(X, y, n_penalties=1).l1[0]
        l1 = top * np.geomspace(1, 0.02, 30)
        l2 = float(np.mean((X * X).mean(axis=0))) * np.geomspace(10, 1e-2, 30)
        jobs = {
            "least squares": Job("fit", X, y),
            "ridge": Job("fit", X, y, l2=l2[-1]),
            "lasso": Job("fit", X, y, l1=l1[-1]),
            "lasso path": Job("path", X, y, l1=l1),
            "ridge path": Job("path", X, y, l2=l2),
        }
        if not sp.issparse(X):
            jobs["non-negative"] = Job("fit", X, y, non_negative=True)
            jobs["five-fold lasso"] = Job("cv", X, y, l1=l1)
            jobs["leave-one-out"] = Job("loo", X, y, l2=l2)
        if not sp.issparse(X) and X.shape[0] > X.shape[1]:
            jobs["summary"] = Job("summary", X, y)
        yield from ((f"{shape} {name}", job) for name, job in jobs.items())


def repeated_row(job):
    return replace(job, X=job.X[np.r_[1, 1 : len(job.y)]])


def repeated_column(job):
    p = job.X.shape[1]
    strongest = np.abs(job.X.T @ (job.y - job.y.mean())).argmax()
    return replace(job, X=job.X[:, np.r_[np.arange(p), strongest]])


def in_units(unit, job):
    units = np.r_[unit, np.ones(job.X.shape[1] - 1)]
    return replace(job, X=job.X @ sp.diags_array(units) if sp.issparse(job.X) else job.X * units)


def unpenalised_column(job):
    if np.any(job.l1) or np.any(job.l2):
        return replace(job, penalty_weights=np.arange(job.X.shape[1]) > 0)
    return None


def other_layout(job):
    return replace(job, X=job.X.tocsc() if sp.issparse(job.X) else np.asfortranarray(job.X))


def many_targets(job):
    if job.call in ("cv", "summary") or (np.any(job.l1) and job.call == "path"):
        return None
    noise = np.random.default_rng(0).standard_normal((len(job.y), 12))
    return replace(job, y=job.y[:, None] + job.y.std() / 3 * noise)


def tiny_penalty(job):
    if np.any(job.l2):
        return replace(job, l2=job.l2 * 1e-8)
    return replace(job, l1=job.l1 / 30) if np.any(job.l1) else None


@contextmanager
def busy_core():
    with subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


NO_REAL_WORK = {
    "a repeated row": repeated_row,
    "a repeated column": repeated_column,
    "a column in large units": partial(in_units, 1e7),
    "a column in small units": partial(in_units, 1e-7),
    "an unpenalised column": unpenalised_column,
    "the other layout": other_layout,
    "float32": lambda job: replace(job, X=job.X.astype("f")),
    "a frame": lambda job: None if sp.issparse(job.X) else replace(job, X=pd.DataFrame(job.X)),
}
REAL_WORK = {
    "many targets": many_targets,
    "a tiny penalty": tiny_penalty,
    "one thread": partial(replace, setting=partial(threadpool_limits, 1)),
    "a busy core": partial(replace, setting=busy_core),
}


def quickest_rival(job, fit, limit):
    """A rival's time if it is under `limit` at an accuracy like ours, and otherwise None."""
    if job.penalty_weights is not None or job.call == "summary":
        return None  # neither rival has these
    for tol in 10.0 ** -np.arange(2, 13):
        found = []
        seconds = fastest(lambda tol=tol, found=found: found.append(job.rival(tol)), 0.03)
        if seconds > limit:
            return None
        if job.is_as_good(found[-1], fit):
            return seconds
    return None


def flags(job, usual, rivals):
    """Our time, and why it is flagged, if it is. `usual` is the time of the job as it was."""
    with job.setting():
        fit = job.ours()
        seconds = fastest(job.ours, 0.03)
        for is_last_try in (False, True):  # a suspect gets a longer and quieter turn
            rival = quickest_rival(job, fit, seconds) if rivals else None
            reasons = [f"{seconds / usual:.1f} times as long"] * (seconds > MOST_RATIO * usual)
            reasons += [f"{seconds / rival:.1f} times the rival's time"] if rival else []
            if not reasons or is_last_try:
                return seconds, reasons
            seconds = min(seconds, fastest(job.ours, 0.3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the kinds of problem to try")
    parser.add_argument("--alone", action="store_true", help="leave out the rivals, which are slow")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|scipy")
    tried = flagged = 0
    for name, job in kinds():
        if not re.search(options.only, name):
            continue
        usual = np.inf
        changes = {"as it is": replace} | NO_REAL_WORK | ({} if options.alone else REAL_WORK)
        for label, change in changes.items():
            if changed := change(job):
                limit = usual if label in NO_REAL_WORK else np.inf
                seconds, reasons = flags(changed, limit, not options.alone)
                usual = seconds if label == "as it is" else usual
                tried += 1
                flagged += bool(reasons)
                if reasons:
                    print(
                        f"{name}, {label}: {seconds * 1e3:.3g} ms, {' and '.join(reasons)}",
                        flush=True,
                    )
    print(f"{flagged} of {tried} are flagged.")
    return int(flagged > 0)


if __name__ == "__main__":
    sys.exit(main())
