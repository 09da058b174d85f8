"""Other lasso libraries, each at the loosest tolerance that gives the required accuracy.

adelie needs NumPy 1, so this module also runs alone in another interpreter, without fastreg.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from .common import loosest, side_by_side

ACCURACY = 1e-6  # of var(y), in the objective at every penalty


@dataclass
class Job:
    X: object
    y: np.ndarray
    alphas: np.ndarray  # in scikit-learn's convention
    ratio: float
    weights: object
    optimum: np.ndarray
    logistic: bool = False

    def is_met_by(self, coefs):
        return len(coefs) == len(self.alphas) and self.excess(coefs) <= ACCURACY

    def excess(self, coefs):
        penalty = 2 * self.ratio * np.abs(coefs).sum(1) + (1 - self.ratio) * (coefs**2).sum(1)
        if self.logistic:
            objective = deviances(self.X @ coefs.T, self.y) + self.alphas * penalty
            return (objective - self.optimum).max() / deviances(np.zeros((len(self.y), 1)), self.y)[
                0
            ]
        residuals = self.y[:, None] - self.X @ coefs.T
        residuals -= np.average(residuals, 0, self.weights)
        objective = np.average(residuals**2, 0, self.weights) + self.alphas * penalty
        return (objective - self.optimum).max() / self.y.var()


def deviances(fitted, y):
    """The mean binomial deviance of each column, with its best intercept."""
    fitted = fitted - np.median(fitted, axis=0)
    for _ in range(40):
        mean = expit(fitted)
        step = (y.mean() - mean.mean(axis=0)) / (mean * (1 - mean)).mean(axis=0)
        fitted += step.clip(-1, 1)
        if np.abs(step).max() < 1e-9:
            break
    return 2 * (np.logaddexp(0, fitted) - y[:, None] * fitted).mean(axis=0)


def sklearn(job, tol):
    from sklearn.linear_model import ElasticNet, enet_path

    if job.logistic:
        raise NotImplementedError
    X, y, options = job.X, job.y, {"l1_ratio": job.ratio, "tol": tol, "max_iter": 100_000}
    if len(job.alphas) == 1 or sp.issparse(X):
        gram = not sp.issparse(X) and X.shape[0] > X.shape[1]
        model, coefs = ElasticNet(warm_start=True, precompute=gram, **options), []
        for alpha in job.alphas:
            coefs.append(model.set_params(alpha=alpha).fit(X, y, job.weights).coef_.copy())
        return np.array(coefs)
    X, y = X - np.average(X, 0, job.weights), y - np.average(y, 0, job.weights)
    if job.weights is not None:
        root = np.sqrt(job.weights / job.weights.mean())
        X, y = X * root[:, None], y * root
    return enet_path(X, y, alphas=job.alphas, copy_X=False, **options)[1].T


def glmnet(job, tol):
    from glmnet import ElasticNet, LogitNet

    if job.logistic:
        options = {"standardize": False, "n_splits": 0, "tol": tol, "max_iter": 10**7}
        return LogitNet(lambda_path=job.alphas, **options).fit(job.X, job.y).coef_path_[0].T
    scale = np.sqrt(
        np.cov(job.y, aweights=job.weights, ddof=0)
    )  # it standardises y, and so the ridge
    l1, l2 = job.alphas * job.ratio / scale, job.alphas * (1 - job.ratio)
    model = ElasticNet(
        l1[0] / (l1 + l2)[0],
        lambda_path=l1 + l2,
        standardize=False,
        n_splits=0,
        tol=tol,
        max_iter=10**7,
    )
    return model.fit(job.X, job.y / scale, job.weights).coef_path_.T * scale


def celer(job, tol):
    from celer import ElasticNet, celer_path

    if job.weights is not None or job.logistic:
        raise NotImplementedError
    if len(job.alphas) == 1:
        return ElasticNet(job.alphas[0], job.ratio, tol=tol).fit(job.X, job.y).coef_[None]
    X = job.X
    mean = np.ravel(job.X.mean(0))
    options = {"alphas": job.alphas, "l1_ratio": job.ratio, "tol": tol}
    X, extra = (
        (X, {"X_offset": mean, "X_scale": np.ones(len(mean))}) if sp.issparse(X) else (X - mean, {})
    )
    return celer_path(X, job.y - job.y.mean(), "lasso", max_iter=100, prune=1, **options, **extra)[
        1
    ].T


def skglm(job, tol):
    from skglm import ElasticNet, Lasso, SparseLogisticRegression

    if job.logistic:
        model = SparseLogisticRegression(tol=tol, max_iter=200, warm_start=True)
        return np.array(
            [model.set_params(alpha=a).fit(job.X, job.y).coef_[0].copy() for a in job.alphas]
        )
    if job.weights is not None:
        raise NotImplementedError
    kind = Lasso if job.ratio == 1 else partial(ElasticNet, l1_ratio=job.ratio)
    model = kind(job.alphas[0], tol=tol * job.y.std(), max_iter=200)
    if len(job.alphas) == 1:
        return model.fit(job.X, job.y).coef_[None]
    return model.path(job.X, job.y, job.alphas)[1][: job.X.shape[1]].T


def adelie(job, tol):
    import adelie as ad

    def solve(threads):
        X = ad.matrix.sparse(job.X, n_threads=threads) if sp.issparse(job.X) else job.X
        weights = None if job.weights is None else job.weights / job.weights.sum()
        state = ad.grpnet(
            X,
            (ad.glm.binomial if job.logistic else ad.glm.gaussian)(job.y, weights=weights),
            alpha=job.ratio,
            lmda_path=job.alphas,
            tol=tol,
            irls_max_iters=100,
            early_exit=False,
            progress_bar=False,
            n_threads=threads,
        )
        return state.betas.toarray()

    return solve(os.cpu_count() if job.X.size > 10**6 else 1)


def tuned_time(rival, job, to_beat):
    """The rival's time at equal accuracy, or infinity once it is clearly slower than `to_beat`."""
    X = job.X[:30, :10]
    rival(
        Job(
            X if sp.issparse(X) else np.asfortranarray(X),
            np.arange(30) % 2 * 1.0 if job.logistic else job.y[:30],
            job.alphas[:2],
            job.ratio,
            None,
            None,
            job.logistic,
        ),
        0.1,
    )
    # At a looser tolerance than its default, adelie's outer steps never settle.
    digits = range(7 if job.logistic and rival is adelie else 2, 15)
    tol, _, seconds = loosest(partial(rival, job), job.is_met_by, digits, 1.5 * to_beat + 0.02)
    if tol is None:
        return np.inf
    return min(seconds, *side_by_side([partial(rival, job, tol)], rounds=3 if seconds < 1 else 1))


def _attempt(rival, job, to_beat):
    job.X = sp.csc_matrix(job.X) if sp.issparse(job.X) else np.asfortranarray(job.X)
    with warnings.catch_warnings(action="ignore"):
        try:
            return tuned_time(rival, job, to_beat)
        except NotImplementedError:
            return np.inf


def fastest_rival(job, adelie_python=None, skip=()):
    """The name and time of the fastest rival that is installed."""
    times = {"none": np.inf}
    for rival in (adelie, glmnet, sklearn, celer, skglm):
        if rival is adelie and adelie_python:
            times["adelie"] = _elsewhere(adelie_python, job, min(times.values()))
        elif rival.__name__ not in skip and find_spec(rival.__name__):
            times[rival.__name__] = _attempt(rival, job, min(times.values()))
    return min(times.items(), key=lambda item: item[1])


def _elsewhere(python, job, to_beat):
    with tempfile.TemporaryDirectory() as folder:
        arrays = {
            name: value
            for name, value in vars(job).items()
            if value is not None and not sp.issparse(value)
        }
        np.savez(Path(folder, "job.npz"), **arrays)
        if sp.issparse(job.X):
            sp.save_npz(Path(folder, "X.npz"), job.X, compressed=False)
        command = [python, "-m", __name__, folder, str(to_beat)]
        return float(subprocess.check_output(command, text=True).split()[-1])


if __name__ == "__main__":
    fields = {"weights": None, **np.load(Path(sys.argv[1], "job.npz"))}
    fields.update(
        X=fields["X"] if "X" in fields else sp.load_npz(Path(sys.argv[1], "X.npz")),
        ratio=float(fields["ratio"]),
        logistic=bool(fields["logistic"]),
    )
    print(_attempt(adelie, Job(**fields), float(sys.argv[2])))
