"""Large sparse problems, streaming moments and Dask."""

import os
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PENALTIES, as_dask, assert_near, problem
from numpy.testing import assert_allclose

import fastreg
from bench import problems
from fastreg._data.sparse import Sparse
from fastreg._planning import planner


@pytest.mark.parametrize("shape", [(1500, 4000), (6000, 1500)])
@pytest.mark.parametrize("l2", [0, 0.01])
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
def test_conjugate_gradients_match_the_direct_answer(shape, l2, form):
    X, y = problems.sparse(*shape, density=0.01)
    X = sp.hstack([X[:, :20] * 30, X[:, 20:], X[:, :3], 1e8 + y[:, None] % 1])
    weights = np.arange(len(y)) % 3
    fit, want = (fastreg.fit(A, y, l2=l2, weights=weights) for A in (form(X), X.toarray()))
    assert fit.solver == "cg" or l2 == 0
    assert_near(fit.coef, want.coef, 1e-8)
    assert_allclose(fit.objective, want.objective, 1e-10, 1e-15)


def test_wide_sparse_stays_sparse():
    X, y = problems.sparse(1000, 300_000, density=0.001, true=3000)
    for penalty in [{"l1": 1e-3}, {"l2": 1e-2}]:
        fastreg.fit(X, y, **penalty)
        tracemalloc.start()
        assert fastreg.fit(X, y, **penalty).converged
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 150e6


@pytest.mark.parametrize(
    "penalty", [*PENALTIES, {"l1": 0.1, "standardize": True, "bounds": (0, 1)}, {"solver": "gd"}]
)
def test_moments_equal_the_rows(penalty):
    X, y = problem(300, 6)
    X, weights = X + 1e9, np.r_[np.zeros(50), np.geomspace(1e-3, 1e5, 250)]
    first = fastreg.Moments().update(X[:50], y[:50], weights[:50]).update(X[:0], y[:0])
    parts = [
        fastreg.Moments().update(form(X[a : a + 125]), y[a : a + 125], weights[a : a + 125])
        for a, form in [(50, sp.csr_array), (175, as_dask)]
    ]
    moments = pickle.loads(pickle.dumps(sum([first, *parts])))
    fit, want = moments.fit(**penalty), fastreg.fit(X, y, weights=weights, **penalty)
    assert_near(fit.coef, want.coef, 1e-5 if "solver" in penalty else 1e-10)
    assert_allclose(fit.loss, want.loss, 1e-8)
    for grid in ({}, {"l2": "auto"}):
        assert_near(
            moments.path(**grid).coef, fastreg.path(X, y, weights=weights, **grid).coef, 1e-9
        )


def test_moments_with_dependent_columns():
    X, y = problem(90, 2)
    X = np.column_stack([X, np.eye(3)[np.arange(90) % 3]])
    assert_near(fastreg.Moments().update(X, y).fit().coef, fastreg.fit(X, y).coef, 1e-10)


@pytest.mark.parametrize("degree", [3, 4, 5])
def test_moments_say_when_one_pass_is_not_enough(degree):
    year = np.arange(1990.0, 2025.0)
    moments = fastreg.Moments().update(year[:, None] ** np.arange(1, degree + 1), np.sin(year / 7))
    with pytest.warns(fastreg.ConvergenceWarning, match="ill-conditioned"):
        assert not moments.fit().converged
    with pytest.raises(fastreg.UnsuitableSolverError, match="no rows"):
        moments.fit(solver="qr")


def test_moments_refuse_mismatched_chunks():
    with pytest.raises(ValueError, match="must agree"):
        fastreg.Moments().update(*problem(9, 2)).update(*problem(9, 3))
    with pytest.raises(ValueError, match="empty"):
        fastreg.Moments().fit()


def test_a_wide_dask_path_takes_few_passes_and_loads_each_chunk_once_a_pass():
    X, y = problems.sparse(2000, 20_000, density=0.02, true=20)
    loads = []

    def load(block_id):
        loads.append(block_id)
        rows = slice(500 * block_id[0], 500 * block_id[0] + 500)
        return sp.hstack([X[rows], y[rows, None]], "csr")

    both = da.map_blocks(load, chunks=((500,) * 4, (20_001,)), meta=sp.csr_array((0, 0)))
    target = both.map_blocks(lambda block: block[:, -1].toarray(), drop_axis=1, meta=np.empty(0))
    path = fastreg.path(both[:, :-1], target, min_ratio=0.05)
    assert path.passes <= 15 and len(loads) == 4 * path.passes
    assert_allclose(path.objective, fastreg.path(X, y, min_ratio=0.05, tol=1e-10).objective, 1e-9)


def test_dask_predictions_stay_lazy_and_unknown_chunks_work():
    X, y = problem(100, 4)
    path = fastreg.path(X, y, n_penalties=3)
    lazy = path.predict(as_dask(X, sparse=True))
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), path.predict(X))
    kept = da.from_array(np.arange(100) > 40, 23)
    assert_allclose(
        fastreg.fit(as_dask(X)[kept], da.from_array(y, 23)[kept]).coef,
        fastreg.fit(X[41:], y[41:]).coef,
    )


def test_a_cluster_that_loses_a_worker(tmp_path):
    import dask
    from distributed import Client, LocalCluster

    X, y = problem(600, 1600, density=0.1)

    def die_on_the_ninth_load(block):
        with (tmp_path / "loads").open("a") as log:
            log.write(".")
        if (tmp_path / "loads").stat().st_size >= 9 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    doomed = as_dask(X, 100, sparse=True).map_blocks(
        die_on_the_ninth_load, meta=sp.csr_array((0, 0))
    )
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        dask.config.set(scheduler=client),
    ):
        path = fastreg.path(doomed, y, n_penalties=10, min_ratio=0.1)
        ridge = fastreg.fit(as_dask(X[:, :20], 100), y, l2=0.1)
    assert (tmp_path / "died").exists()
    assert_near(path.coef, fastreg.path(X, y, n_penalties=10, min_ratio=0.1).coef, 1e-9)
    assert_near(ridge.coef, fastreg.fit(X[:, :20], y, l2=0.1).coef, 1e-11)


def dummies_beside_a_huge_mean(n=4000, p=600):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(p // 3)[rng.integers(p // 3, size=n)] for _ in range(3)])
    X[:, 0] = 1e4 + rng.standard_normal(n)
    return X, X[:, :30] @ rng.standard_normal(30) + 0.3 * rng.standard_normal(n)


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("outgrown", [False, True])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"weights": np.arange(4000) % 3}])
def test_paths_on_many_short_sparse_rows(form, outgrown, options, monkeypatch):
    if outgrown:
        monkeypatch.setattr(
            planner, "keeps_covariances", lambda data, size: data.sparse and size <= 150
        )
    X, y = dummies_beside_a_huge_mean()
    l1 = np.geomspace(1, 5e-4, 40)
    path, dense = (fastreg.path(held, y, l1=l1, **options) for held in (form(X), X))
    assert path.converged.all() and path.passes > 1
    np.testing.assert_allclose(path.objective, dense.objective, 1e-9)
    np.testing.assert_allclose(path.loss, dense.loss, 1e-7)


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("shape", [(3, 5), (40, 30_000), (20_000, 60)])
def test_the_other_sparse_format_is_scipys(form, shape):
    X = form(sp.random_array(shape, density=0.3, rng=0, dtype=np.float32))
    ours, theirs = Sparse(X).other_format.matrix, X.T.asformat(X.format).T
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))
