"""The worked examples: a line, two nearly equal columns, and a square lasso."""

from pathlib import Path

import numpy as np
import pytest
from helpers import PENALTIES
from numpy.testing import assert_allclose

import fastreg
from fastreg import baselines

DATA = np.load(Path(__file__).with_name("textbook.npz"))
LINE = [1.15421245, 6.45613743]


def fit(name, **options):
    return fastreg.fit(DATA[f"{name}_X"], DATA[f"{name}_y"], intercept=False, **options)


def descend(name, step, steps, init=None, subgradient=False, **options):
    init = np.ones(DATA[f"{name}_X"].shape[1]) if init is None else init
    solver = fastreg.GradientDescent(step, subgradient)
    return fit(name, solver=solver, init=init, max_iter=steps, tol=0, **options)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "qr", "svd"])
def test_line_by_direct_solvers(solver):
    assert_allclose(fit("line", solver=solver).coef, LINE, 1e-8)
    result = fastreg.fit(DATA["line_X"][:, :1], DATA["line_y"], solver=solver)
    assert_allclose([*result.coef, result.intercept, result.loss], [*LINE, 21.93024489], 1e-8)


@pytest.mark.parametrize("name", ["inverse", "solve", "qr", "pinv", "lstsq"])
def test_direct_baselines(name):
    baseline = getattr(baselines, name)
    assert_allclose(baseline(DATA["line_X"], DATA["line_y"]), LINE, 1e-8)
    assert_allclose(
        baseline(DATA["twins_X"], DATA["twins_y"], 0.5), fit("twins", l2=0.5).coef, 1e-9
    )


@pytest.mark.parametrize("penalty", PENALTIES)
def test_iterative_baselines(penalty):
    X, y, want = DATA["line_X"], DATA["line_y"], fit("line", **penalty).coef
    assert_allclose(baselines.gradient_descent(X, y, max_iter=50_000, **penalty), want, 1e-6)
    assert_allclose(baselines.coordinate_descent(X, y, **penalty), want, 1e-6)


def test_singular_matrix():
    result = fastreg.fit(
        np.array([[1, 0, 0], [-1, 3, 3], [1, 2, 2]]), np.array([1, 0, 0]), intercept=False
    )
    assert_allclose(result.coef, [0.34210526, 0.01315789, 0.01315789], 1e-6)
    assert result.rank == 2


def test_line_by_gradient_descent():
    result = descend("line", 0.001, 100_000, history=True)
    assert_allclose(result.coef, [1.15422958, 6.45594401], 1e-8)
    losses = [72.6119375994, 51.5370527758, 28.6777827067, 21.9302448958]
    assert_allclose(result.history.loss[[0, 1, 4, -1]], losses, 1e-10)
    assert_allclose(result.history.gradient[0], [-154.27836215, -14.21733628], 1e-8)
    assert_allclose(result.history.coef[:2], [[1, 1], [1.15427836, 1.01421734]], 1e-8)


def test_fused_gradient():
    loss, gradient = fastreg.loss_and_gradient(DATA["line_X"], DATA["line_y"], np.ones(2))
    assert_allclose([loss, *gradient], [72.6119375994, -154.27836215, -14.21733628], 1e-8)


def test_twins_least_squares():
    result = fit("twins")
    assert_allclose(result.coef, [6.34999142, 1.0003759, -1.35219666, 0.01582614], 1e-6)
    errors = result.predict(DATA["twins_X_test"]) - DATA["twins_y_test"]
    assert_allclose(np.mean(errors**2), 4.61530081, 1e-8)
    want = [6.34537362, 1.00038333, -1.34758194, 0.01583101]
    assert_allclose(descend("twins", 0.0008, 800_000).coef, want, 1e-6)


def test_twins_ridge():
    for result in [fit("twins", l2=0.5), descend("twins", 0.0008, 400_000, l2=0.5)]:
        assert_allclose(result.coef, [2.53511683, 1.004805, 2.45503268, 0.01672721], 1e-6)
        assert_allclose(result.objective, 10.952893661577539, 1e-11)


def test_twins_lasso():
    assert_allclose(fit("twins", l1=2).coef, [4.99163136, 0.99613915, 0, 0.00559488], 1e-5)
    assert_allclose(
        descend("twins", 0.0008, 400_000, l1=2, subgradient=True).objective, 16.09038, 1e-4
    )


def test_twins_elastic_net():
    penalty = {"l1": 2, "l2": 0.5}
    for result in [
        fit("twins", **penalty),
        descend("twins", 0.0001, 800_000, subgradient=True, **penalty),
    ]:
        assert_allclose(result.coef, [2.5344403, 0.99842602, 2.45042448, 0.00510151], 1e-5)
        assert_allclose(result.objective, 22.952967690877948, 1e-10)


def test_fat_lasso():
    result = descend("fat", 0.025, 500, init=DATA["fat_init"], l1=0.2, subgradient=True)
    assert_allclose(result.coef[:3], [0.992877285, 0.42891004, -0.505878456], 1e-7)
    result = fit("fat", l1=0.2)
    assert_allclose(result.coef[:3], [0.994764457, 0.41892852, -0.507029079], 1e-5)
    assert len(result.support) == 26


@pytest.mark.parametrize("solver", ["gd", "sgd", "cd"])
def test_iterative_solvers_need_no_tuning(solver):
    for penalty in [{}, {"l2": 0.5}, {"l1": 2}, {"l1": 2, "l2": 0.5}]:
        assert_allclose(
            fit("line", solver=solver, **penalty).objective, fit("line", **penalty).objective, 1e-7
        )
    assert_allclose(fit("fat", solver=solver, l1=0.2).objective, 0.6270234883, 1e-7)
