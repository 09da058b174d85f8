"""`fastreg.precompile`: run each common kind of call once, so that Numba caches its kernels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastreg._api.cv import cv
from fastreg._api.fit import fit
from fastreg._api.gradient import loss_and_gradient
from fastreg._api.many.fit_many import fit_many
from fastreg._api.many.rolling import rolling
from fastreg._api.path import path
from fastreg._kernels.jit.notice import notice
from fastreg._runtime.progress import Progress, requested
from fastreg.inference import summary

# A small problem, a tall one, one with hundreds of columns and a wide one take different routes.
SHAPES = (200, 5), (30_000, 20), (3000, 300), (100, 2000)
SPARSE_SHAPES = (8000, 4000), (1000, 4000)


def precompile(progress: bool = True) -> None:
    """Compile the common kernels now, so that later calls and processes need not wait for them.

    It takes about two minutes, or seconds once they are cached. It covers least squares, ridge
    and lasso fits, paths, cross-validation and predictions on dense and sparse float64 data; and
    summaries, logistic and Poisson fits, `fit_many` and `rolling` on dense data. The cache serves
    only this kind of processor. Set ``NUMBA_CACHE_DIR`` to choose its folder.

    Parameters
    ----------
    progress : bool, default True
        Show a progress bar.
    """
    notice.is_due = False  # the caller knows
    calls = [call for X in _matrices() for call in _common_calls(X)]
    with requested(progress), Progress("compiling", len(calls)) as bar:
        for call in calls:
            call()
            bar.advance()


def _matrices() -> Iterator[Any]:
    """Each shape, stored by rows and by columns."""
    from scipy.sparse import random_array

    rng = np.random.default_rng(0)
    for shape in SHAPES:
        X = rng.standard_normal(shape)
        yield from (X, np.asfortranarray(X))
    for shape in SPARSE_SHAPES:
        X = random_array(shape, density=0.005, format="csr", rng=rng)
        yield from (X, X.tocsc())


def _common_calls(X: Any) -> Iterator[Callable[[], object]]:
    n, p = X.shape
    y = X @ (np.arange(p) < 5) + np.random.default_rng(0).standard_normal(n)
    grid: dict[str, Any] = {"n_penalties": 8, "min_ratio": 0.1, "progress": False}
    yield lambda: fit(X, y, l2=0.1).predict(X)
    yield lambda: fit(X, y, l1=path(X, y, **grid).l1[-1])
    yield partial(cv, X, y, **grid)
    yield partial(loss_and_gradient, X, y, np.ones(p))
    if not isinstance(X, np.ndarray) or p > n:
        return
    yield partial(fit, X, y)
    yield lambda: str(summary(X, y))
    yield partial(summary, X, y, robust=True)
    yield partial(fit, X, y > 0, family="binomial")
    yield partial(fit, X, np.abs(y), family="poisson")
    if (n, p) == SHAPES[0]:
        yield partial(fit_many, X, y, groups=np.arange(n) % 10)
        yield partial(rolling, X, y, 20)
