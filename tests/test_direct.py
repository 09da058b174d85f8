"""Least squares and ridge against exact arithmetic, certified values and LAPACK."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_near, every_format, exact, problem, reference, shared
from numpy.testing import assert_allclose

import fastreg
from bench.races import nist

SOLVERS = ["auto", "qr", "svd"]


@pytest.mark.parametrize(
    "shape",
    [
        (2, 1),
        (9, 7),
        (33, 8),
        (257, 17),
        (3001, 61),
        (1500, 300),
        (1400, 650),
        (40, 41),
        (20, 700),
        (300, 900),
    ],
)
@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("l2", [0, 0.2])
def test_shapes(shape, layout, l2):
    X, y = problem(*shape)
    fit = fastreg.fit(np.asarray(X, order=layout), y, l2=l2)
    assert_near(fit.coef, reference(X, y, l2), 1e-11)
    assert_allclose(fit.loss, np.mean((fit.predict(X) - y) ** 2), 1e-9, 1e-20)
    assert (fit.rank, fit.solver) == (min(shape[0] - 1, shape[1]), "cholesky")


@every_format
@pytest.mark.parametrize("solver", [*SOLVERS, "cholesky"])
@pytest.mark.parametrize("shape", [(80, 7), (30, 250)])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_option_together(form, solver, shape, intercept):
    X, y = problem(*shape, density=0.6)
    rng = np.random.default_rng(1)
    weights, penalty_weights = rng.integers(0, 4, len(y)) * 1.0, rng.uniform(0.5, 2, X.shape[1])
    penalty_weights[:2] = solver == "cholesky"
    options = {"l2": 0.1, "weights": weights, "intercept": intercept}
    fit = fastreg.fit(
        form(X), y, solver=solver, standardize=True, penalty_weights=penalty_weights, **options
    )
    variance = np.cov(X.T, aweights=weights, ddof=0).diagonal()
    assert_near(
        fit.coef, reference(X, y, penalty_weights=penalty_weights * variance, **options), 1e-9
    )
    want = fit.loss + 0.1 * np.sum(penalty_weights * variance * fit.coef**2)
    assert_allclose(fit.objective, want, 1e-12)
    assert_allclose(fit.loss, np.average((fit.predict(X) - y) ** 2, weights=weights), 1e-8)


@every_format
@pytest.mark.parametrize("shape", [(90, 5), (20, 60)])
@pytest.mark.parametrize("k", [1, 3, 70])
def test_many_targets(form, shape, k):
    X, _ = problem(*shape)
    Y = np.random.default_rng(0).standard_normal((len(X), k)) + np.arange(k)
    fit = fastreg.fit(form(X), Y, l2=0.1)
    assert_near(fit.coef, np.column_stack([reference(X, y, 0.1) for y in Y.T]), 1e-10)
    assert_allclose(fit.loss, np.mean((fit.predict(X) - Y) ** 2, axis=0), 1e-9)
    assert fit.intercept.shape == fit.objective.shape == fit.score(X, Y).shape == (k,)


@pytest.mark.parametrize("name", nist.NAMES)
@pytest.mark.parametrize("solver", SOLVERS)
def test_nist(name, solver):
    data = nist.read(shared("nist"), name)
    fit = fastreg.fit(data.X, data.y, intercept=data.intercept, solver=solver)
    assert nist.digits(data.with_intercept(fit.intercept, fit.coef), data.coef) >= (
        7 if name == "Filip" else 12
    )


@pytest.mark.parametrize("name", ["diamonds", "california"])
def test_real_data(name):
    data = np.load(shared(f"{name}.npz"))
    assert_allclose(fastreg.fit(data["X"], data["y"]).coef, reference(data["X"], data["y"]), 1e-9)


@every_format
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("degree", [3, 4, 5])
def test_raw_powers_of_the_year(form, solver, degree):
    year = np.arange(1990.0, 2025.0)
    X, y = year[:, None] ** np.arange(1, degree + 1), np.sin(year / 7)
    assert_allclose(
        fastreg.fit(form(X), y, solver=solver).coef,
        exact(X, y),
        {3: 1e-13, 4: 1e-11, 5: 1e-6}[degree],
    )


@every_format
@pytest.mark.parametrize("l2", [0, 0.1])
def test_units_and_offsets(form, l2):
    X, y = problem(120, 5, density=0.5)
    X = X * [1e5, 1e-3, 60, 1, 1e-12] + [3e5, 0.03, 1.7e9, 1e12, 0]
    fit = fastreg.fit(form(X), y + 1e9, l2=l2)
    assert_allclose(fit.coef, exact(X, y + 1e9, l2), 1e-9)
    assert fit.rank == 5


@pytest.mark.parametrize("condition", [1e2, 1e5, 1e8, 5e10])
def test_any_conditioning(condition):
    rng = np.random.default_rng(0)
    U = np.linalg.qr(rng.standard_normal((150, 6)))[0]
    V = np.linalg.qr(rng.standard_normal((6, 6)))[0]
    X = U * np.geomspace(1, 1 / condition, 6) @ V
    y = X @ np.ones(6) + 1e-3 * rng.standard_normal(150)
    fit, Z = fastreg.fit(X, y), (X - X.mean(0)) / X.std(0)
    assert_near(fit.coef, exact(X, y), 1e-9 if condition > 1e10 else 1e-13)
    assert 0.3 < fit.condition / np.linalg.cond(Z) < 1.1


@every_format
@pytest.mark.parametrize("weight", [1e8, 1e16, 1e22])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_pinned_by_huge_weights(form, weight, dtype):
    X, y = problem(60, 4)
    X, weights = X.astype(dtype), np.r_[np.ones(29), weight, weight, np.ones(29)]
    assert_allclose(
        fastreg.fit(form(X), y, weights=weights).coef, exact(X, y, weights=weights), 1e-7
    )


@every_format
@pytest.mark.parametrize("solver", SOLVERS)
def test_dependent_columns_get_the_minimum_norm(form, solver):
    X, y = problem(200, 3)
    X = np.column_stack(
        [X, np.eye(4)[np.arange(200) % 4], X[:, 0], 0.1 * X[:, 1] + 3 * X[:, 2], np.full(200, 0.1)]
    )
    fit = fastreg.fit(form(X), y, solver=solver)
    assert_near(fit.coef, reference(X, y), 1e-10)
    assert (fit.rank, fit.condition) == (6, np.inf)


@pytest.mark.parametrize("solver", SOLVERS)
def test_minimum_norm_beside_columns_of_wild_units(solver):
    X, y = problem(100, 3)
    X = X * [1e9, 1e-9, 1]
    a, b, c = exact(X, y)
    fit = fastreg.fit(np.column_stack([X, 2 * X[:, 0]]), y, solver=solver)
    assert_allclose(fit.coef, [a / 5, b, c, 2 * a / 5], 1e-9)


@pytest.mark.parametrize("l2", [0, 1e-3])
def test_wide_with_wild_units(l2):
    X, y = problem(12, 300)
    X[:, :3] = X[:, :3] * [1e9, 1e6, 1e-9] + [1e10, 1e10, 0]
    fit = fastreg.fit(X, y, l2=l2)
    if l2:
        scale = np.sqrt(X.var(0) + l2)
        want = reference((X - X.mean(0)) / scale, y, l2, penalty_weights=scale**-2) / scale
        assert_near(fit.coef[3:], want[3:], 1e-9)
    else:
        assert fit.rank == 11
        assert_near(fit.predict(X), y, 1e-7)


def test_wide_with_repeated_rows():
    X, y = problem(15, 40)
    X, y = np.vstack([X, X[:3]]), np.r_[y, y[:3] + 1]
    assert_near(fastreg.fit(X, y).coef, reference(X, y), 1e-10)


@pytest.mark.parametrize("solver", SOLVERS)
def test_float32_dependence_is_judged_at_its_rounding(solver):
    X, y = problem(500, 3)
    X = X.astype(np.float32)
    X = np.column_stack([X, np.float32(0.3) * X[:, 0] + X[:, 1]])
    fit = fastreg.fit(X, y, solver=solver)
    assert (fit.rank, fastreg.fit(X.astype(float), y, solver=solver).rank) == (3, 4)
    assert np.abs(fit.coef).max() < 3


@pytest.mark.parametrize("layout", ["C", "F"])
def test_float32_gives_the_float64_answer_without_a_copy(layout):
    X, y = problem(300_000, 12)
    X = np.asarray(X + 3000, np.float32, order=layout)
    assert_near(fastreg.fit(X, y).coef, reference(X.astype(float), y), 1e-10)
    tracemalloc.start()
    fastreg.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 20


@pytest.mark.parametrize("solver", [*SOLVERS, "cholesky", "cg", "gd", "sgd", "cd"])
def test_degenerate_problems(solver):
    X, y = problem(20, 3)
    for A, b in [
        (X[:1], y[:1]),
        (np.ones((20, 3)), y),
        (np.zeros((20, 3)), y),
        (X, np.full(20, 2.0)),
    ]:
        fit = fastreg.fit(A, b, solver=solver)
        assert_allclose([*fit.coef, fit.intercept], [0, 0, 0, b.mean()], atol=1e-13)


def test_a_mid_sized_fit_is_refined_too():
    year = np.tile(np.arange(21.0), 10_000)[:, None] ** np.arange(1, 6)
    fit = fastreg.fit(year, 1 + year.sum(axis=1), weights=1 + np.arange(len(year)) % 2)
    assert_allclose([*fit.coef, fit.intercept], 1, 1e-12)


def test_the_loss_of_a_nearly_perfect_fit():
    X, y = problem(30_000, 20, noise=1e-7)
    fit = fastreg.fit(X, y)
    assert_allclose(fit.loss, np.mean((fit.predict(X) - y) ** 2), 1e-7)


def test_named_direct_solvers_refuse_what_they_cannot_do():
    X, y = problem(30, 3)
    for options in [{"l1": 1}, {"bounds": (0, 1)}, {"history": True}, {"tol": 0}]:
        with pytest.raises(fastreg.UnsuitableSolverError, match='Use solver="auto"'):
            fastreg.fit(X, y, solver="qr", **options)
    with pytest.raises(fastreg.UnsuitableSolverError, match='"qr"'):
        fastreg.fit(np.column_stack([X, X[:, 0] + 1e-10 * y]), y, solver="cholesky")
