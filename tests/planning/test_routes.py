"""Every route has a benchmark, runs when it should, and gives the same answer as the others."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_near, problem, reference, violation

import fastreg
from bench import cases
from fastreg._planning.routes import Plan, Route

BENCHMARKS = {case.route: name for name, case in cases.CASES.items() if case.route}


def steps(result):
    return result.route.partition(", because ")[0].split("; then ")


def forced(*names, gram=False):
    return Plan(tuple(Route[name] for name in names), "a test forced it", gram)


@pytest.mark.parametrize("route", Route, ids=lambda route: route.name)
def test_each_route_runs_in_its_benchmark(route):
    name = BENCHMARKS[route.name]
    result = cases.prepared(name, cases.label(cases.CASES[name].shapes[0]))()
    assert route.value in steps(result)


TALL = ["CHOLESKY", "CHOLESKY_FLOAT32", "CHOLESKY_INT16", "QR", "SVD", "ACCURATE_CG"]
WIDE = ["DUAL_CHOLESKY", "DUAL_CHOLESKY_FLOAT32", "REDUCED_QR", "REDUCED_SVD", "DUAL_CG"]


@pytest.mark.parametrize("name", TALL + WIDE)
def test_each_ridge_route_gives_the_answer(name):
    X, y = problem(90, 12) if name in TALL else problem(12, 90)
    fit = fastreg.fit(X, y, l2=0.3, solver=forced(name))
    assert steps(fit) == [Route[name].value]
    assert_near(fit.coef, reference(X, y, 0.3), 1e-8)


@pytest.mark.parametrize(
    "names",
    [
        ["FULL_GRAM"],
        ["WORKING_SET"],
        ["COVARIANCE_WORKING_SET"],
        ["WORKING_SET", "ANDERSON_CD"],
        ["WORKING_SET", "ANDERSON_CD", "SEMISMOOTH_NEWTON"],
        ["FULL_GRAM", "ACTIVE_SET_QR"],
    ],
    ids="-".join,
)
def test_each_lasso_route_gives_the_answer(names):
    X, y = problem(40, 120, density=0.5)
    plan = forced(*names, gram=names[0] == "FULL_GRAM")
    fit = fastreg.fit(sp.csr_array(X), y, l1=0.05, l2=0.1, solver=plan)
    assert steps(fit) == [Route[name].value for name in names]
    assert violation(X, y, fit) < 1e-6


def test_a_fallback_says_what_declined():
    year = np.arange(1990.0, 2025.0)[:, None] ** np.arange(1, 6)
    fit = fastreg.fit(year, np.sin(year[:, 0]))
    assert steps(fit) == [Route.QR.value]
    assert fit.route.endswith("Cholesky on the Gram matrix could not prove an accurate answer")


@pytest.mark.parametrize("options", [{}, {"l1": 0.1}, {"l2": 0.1, "solver": "cg"}])
def test_the_route_does_not_depend_on_earlier_calls(options):
    X, y = problem(300, 700, density=0.05)
    X = sp.csr_array(X)
    first = fastreg.fit(X, y, **options)
    fastreg.path(X, y, n_penalties=5)
    fastreg.fit(X, y, l2=1.0)
    again = fastreg.fit(X, y, **options)
    assert again.route == first.route
    np.testing.assert_array_equal(again.coef, first.coef)
