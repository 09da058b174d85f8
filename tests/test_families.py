"""Logistic and Poisson regression, against statsmodels and the optimality conditions."""

import pickle
import warnings
from decimal import Decimal, getcontext
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from family_helpers import MEANS, deviance, every_family, outcomes, violation
from helpers import FORMATS, assert_near, every_format, problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import linear_model

import fastreg
from fastreg import ConvergenceWarning, estimators
from fastreg._planning import costs, planner
from fastreg._solvers.glm import sweeps

THEIRS = {"binomial": sm.families.Binomial, "poisson": sm.families.Poisson}


def by_statsmodels(family, X, y, intercept=True, errors=None, **options):
    model = sm.GLM(y, sm.add_constant(X) if intercept else X, THEIRS[family](), **options)
    start = model.fit(tol=1e-14).params  # its errors use the weights of the step before its last
    return model.fit(start, tol=1e-14, **(errors or {}))


@every_family
@every_format
@pytest.mark.parametrize("intercept", [True, False])
def test_against_statsmodels(family, form, intercept):
    X, y = outcomes(family, 300, 4, density=0.8)
    weights, offset = 1.0 + np.arange(300) % 4, np.sin(np.arange(300))
    options = {"family": family, "weights": weights, "offset": offset, "intercept": intercept}
    table = pickle.loads(pickle.dumps(fastreg.summary(form(X), y, **options)))
    want = by_statsmodels(family, X, y, intercept, var_weights=weights, offset=offset)
    assert_allclose([table.coef, table.se, table.z], [want.params, want.bse, want.tvalues], 1e-9)
    assert_allclose([table.p, *table.interval.T], [want.pvalues, *want.conf_int().T], 1e-7)
    assert table.deviance == pytest.approx(want.deviance, 1e-12)
    fit = fastreg.fit(form(X), y, **options)
    assert fit.family == family and fit.rank == 4
    assert_allclose(np.asarray(fit.predict(form(X), offset)), want.mu, 1e-10)
    assert_allclose(np.asarray(fit.predict(form(X), linear=True)), X @ fit.coef + fit.intercept)
    assert fit.predict(X[1], offset[1]) == pytest.approx(want.mu[1])
    null = by_statsmodels(family, np.ones((300, 1)), y, False, var_weights=weights, offset=offset)
    explained = 1 - want.deviance / null.deviance
    assert fit.score(form(X), y, weights, offset=offset) == pytest.approx(explained, 1e-10)
    assert not intercept or table.r2 == pytest.approx(explained, 1e-10)
    design = sm.add_constant(X) if intercept else X
    theirs = want.get_prediction(design, offset=offset).summary_frame()
    assert_allclose(table.predict(form(X), offset).to_frame().iloc[:, :4], theirs, 1e-8)
    wald = want.wald_test(np.eye(len(table.coef))[intercept:], scalar=True)
    assert_allclose([4 * table.f, table.f.p], [wald.statistic, wald.pvalue], 1e-7)


@every_family
def test_robust_errors(family):
    X, y = outcomes(family, 300, 3)
    groups = np.arange(300) // 10
    for ours, theirs in [
        ({"robust": "HC0"}, {"cov_type": "HC0"}),
        ({"cluster": groups}, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}),
        ({"lags": 3}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": True}}),
    ]:
        table = fastreg.summary(X, y, family=family, **ours)
        assert_allclose(table.se, by_statsmodels(family, X, y, errors=theirs).bse, 1e-8)
        assert " z " in repr(table) and "Deviance" in repr(table)


def test_shares_and_rates_equal_their_counts():
    X, _ = problem(40, 3)
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 30, 40)
    successes = rng.binomial(trials, expit(X[:, 0]))
    one_each = np.concatenate([np.arange(n) < k for n, k in zip(trials, successes, strict=True)])
    shares = fastreg.summary(X, successes / trials, weights=trials, family="binomial")
    rows = fastreg.summary(X.repeat(trials, axis=0), one_each, family="binomial")
    assert_allclose([shares.coef, shares.se], [rows.coef, rows.se], 1e-10)
    want = by_statsmodels("binomial", X, np.c_[successes, trials - successes])
    assert shares.deviance == pytest.approx(want.deviance, 1e-11)
    for exposure in (trials * 1e-9, trials * 1e7):
        for errors in ({}, {"robust": "HC0"}):
            options = {"family": "poisson", **errors}
            counts = fastreg.summary(X, successes, offset=np.log(exposure), **options)
            rates = fastreg.summary(X, successes / exposure, weights=exposure, **options)
            assert_allclose([counts.coef, counts.se], [rates.coef, rates.se], 1e-10)


OPTIONS = [
    {},
    {"standardize": True},
    {"intercept": False},
    {"bounds": (-0.05, 0.3)},
    {"penalty_weights": "some"},
    {"weights": "some", "offset": "some"},
]


def filled_in(options, n, p):
    some = {
        "penalty_weights": np.arange(p) % 50 / 20,
        "weights": np.arange(n) % 3 * 1.0,
        "offset": np.cos(np.arange(n)),
    }
    return {name: some[name] if value == "some" else value for name, value in options.items()}


@every_family
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize(
    ("n", "p", "form"), [(200, 8, "C"), (4000, 120, "F"), (90, 300, "C"), (400, 600, "csc")]
)
def test_penalties(family, options, n, p, form):
    X, y = outcomes(family, n, p, density=0.3 if form == "csc" else 1)
    options = filled_in(options, n, p)
    if p == 600:
        options.pop("penalty_weights", None)
    held = FORMATS[form](X)
    path = fastreg.path(held, y, family=family, n_penalties=20, min_ratio=0.03, **options)
    assert len(path) == 20 and max(violation(X, y, fit, **options) for fit in path) < 1e-6
    penalised = np.broadcast_to(options.get("penalty_weights", 1), p) > 0
    assert not path.coef[0, penalised].any() and path.coef[1, penalised].any()
    for penalty in ({"l1": path.l1[12]}, {"l1": path.l1[12], "l2": 0.05}, {"l2": 0.05}):
        fit = fastreg.fit(held, y, family=family, **penalty, **options)
        assert violation(X, y, fit, **options) < 1e-7
    mean = fit.predict(X, options.get("offset"))
    assert fit.loss == pytest.approx(
        np.average(deviance(family, y, mean), 0, options.get("weights"))
    )


@every_family
@every_format
def test_paths_in_every_format(family, form):
    X, y = outcomes(family, 120, 110, density=0.5)
    offset = np.linspace(-1, 1, 120)
    for grid in ({"n_penalties": 4, "min_ratio": 0.2, "l1_ratio": 0.5}, {"l2": [0.1, 1]}):
        path = fastreg.path(form(X), y, family=family, offset=offset, **grid)
        assert max(violation(X, y, fit, offset=offset) for fit in path) < 1e-6
        assert_allclose(np.asarray(path.predict(form(X), offset))[:, 1], path[1].predict(X, offset))


@every_family
def test_a_large_sparse_support(family):
    X, _ = problem(900, 1500, density=0.01)
    y = np.random.default_rng(0).integers(0, 2 if family == "binomial" else 5, 900)
    path = fastreg.path(sp.csc_array(X), y, family=family, n_penalties=25, min_ratio=0.02)
    assert len(path[-1].support) > 300 and max(violation(X, y, fit) for fit in path) < 1e-6


@every_family
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False},
        {"bounds": (-0.5, 2.0), "standardize": True},
        {"weights": np.arange(600) % 3, "offset": np.sin(np.arange(600))},
        {"penalty_weights": np.arange(1000) % 4 / 10 + 0.8, "l1_ratio": 0.7},
    ],
    ids=lambda options: "-".join(options),
)
def test_lanes_alone_settle_a_sparse_path(family, options, monkeypatch):
    monkeypatch.setattr(costs, "NEWTON_SWEEPS", 10**6)
    lone_steps = Mock(wraps=sweeps._sweep)
    monkeypatch.setattr(sweeps, "_sweep", lone_steps)
    X = problem(600, 1000, density=0.01)[0]
    X[:, 0] += 1e3  # a full column, far from zero
    X[:, 1] = X[:, 2]
    X[:, 0] *= options.get("intercept", True)
    y = np.random.default_rng(0).integers(0, 2 if family == "binomial" else 5, 600)
    path = fastreg.path(
        sp.csr_array(X), y, family=family, n_penalties=64, min_ratio=0.05, **options
    )
    assert max(violation(X, y, fit, **options) for fit in list(path)[::3]) < 1e-6
    assert len(path[-1].support) > 256 and lone_steps.call_count < 20 and path.n_iter[-1] > 0


@every_family
@pytest.mark.parametrize("crawls", [True, False])
def test_a_large_sparse_support_with_columns_in_large_units(family, crawls, monkeypatch):
    if crawls:  # sweeps give way to the Gram matrix at once
        monkeypatch.setattr(planner, "sweeps_before_hessian", lambda profile: 2)
    X = problem(600, 1000, density=0.01)[0]
    X[:, :3] *= 1e4
    y = np.random.default_rng(0).integers(0, 2 if family == "binomial" else 5, 600)
    l1 = np.geomspace(0.02, 1e-3, 25)
    path = fastreg.path(sp.csc_array(X), y, family=family, l1=l1)
    alone = fastreg.fit(sp.csc_array(X), y, family=family, l1=l1[-1])
    assert max(violation(X, y, fit) for fit in [*path, alone]) < 1e-6


def test_sweeps_that_crawl_once_are_tried_again(monkeypatch):
    """The Gram matrices of all later rounds would cost many times as much."""
    patient = planner.sweeps_before_hessian
    asked = []

    def impatient_at_first(profile):
        asked.append(patient(profile))
        return min(asked[-1], 2) if np.count_nonzero(asked) == 1 else asked[-1]

    monkeypatch.setattr(planner, "sweeps_before_hessian", impatient_at_first)
    lanes = Mock(wraps=sweeps.NewtonInLanes)
    monkeypatch.setattr(sweeps, "NewtonInLanes", lanes)
    X, y = outcomes("binomial", 600, 1000, density=0.01)
    path = fastreg.path(sp.csc_array(X), y, family="binomial", l1=np.geomspace(5e-3, 5e-4, 40))
    assert lanes.call_count > 2 and violation(X, y, path[-1]) < 1e-6


def test_an_elastic_net_on_tiny_columns_is_not_taken_for_empty():
    X, y = outcomes("binomial", 100, 3)
    fit = fastreg.fit(1e-9 * X, y, family="binomial", l1=1e-12, l2=1.0)
    assert fit.coef.any() and violation(1e-9 * X, y, fit) < 1e-6


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_a_start_that_leaves_a_column_almost_no_weight(solver):
    X, y = outcomes("binomial", 300, 3)
    X[:, 2] = (np.arange(300) == y.argmax()) * 70.0
    for start in (9.5, 10.0):  # that row's variance is then about 1e-290 and 1e-305
        options = {"l1": 1e-3, "init": [0, 0, start], "solver": solver}
        assert violation(X, y, fastreg.fit(X, y, family="binomial", **options)) < 1e-3


@every_family
def test_a_large_sparse_ridge_with_unpenalised_columns(family):
    X, y = outcomes(family, 2000, 2500, density=0.01)
    X[:, :3] = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 1e-5, 1e3]
    options = {"family": family, "l2": 0.01, "penalty_weights": np.arange(2500) >= 3}
    fit = fastreg.fit(sp.csr_array(X), y, **options)
    want = fastreg.fit(sp.csr_array(X), y, max_iter=50, **options)
    assert "truncated" in fit.route and "truncated" not in want.route
    assert_allclose(fit.predict(X), want.predict(X), 1e-6)
    X[:, 0] = (y == 0) * (np.arange(2000) < 20)
    with pytest.warns(ConvergenceWarning, match="separat"):
        assert not fastreg.fit(sp.csr_array(X), y, **options).converged


@every_family
def test_folds_side_by_side_equal_folds_in_turn(family, monkeypatch):
    X, y = outcomes(family, 90, 130)
    in_turn = fastreg.cv(X, y, family=family, n_penalties=8, min_ratio=0.1)
    monkeypatch.setattr(costs, "SIDE_BY_SIDE_VALUES", (0, np.inf))
    with fastreg.thread_limit(3):
        at_once = fastreg.cv(X, y, family=family, n_penalties=8, min_ratio=0.1)
    assert_allclose(at_once.fold_error, in_turn.fold_error, 1e-6)


@every_family
@pytest.mark.parametrize(
    "options", OPTIONS[:3] + OPTIONS[5:], ids=lambda options: "-".join(options)
)
def test_a_large_sparse_ridge(family, options):
    rng = np.random.default_rng(0)
    X = sp.random_array((2400, 2500), density=0.004, format="csr", rng=rng)
    X = X @ sp.diags_array(np.r_[1e4, 1e-4, np.ones(2498)])
    X = X[:, X.count_nonzero(axis=0) > 2]
    y = rng.integers(0, 2 if family == "binomial" else 5, 2400)
    options = filled_in(options, *X.shape)
    fit = fastreg.fit(X, y, family=family, l2=1e-3, **options)
    assert "truncated" in fit.route and violation(X, y, fit, **options) < 1e-8


@every_family
def test_categories_gaps_and_several_targets(family):
    X, y = outcomes(family, 3000, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(c=pd.Categorical(np.arange(3000) % 30))
    dense = np.c_[X, np.eye(30)[np.arange(3000) % 30]]
    offset = np.r_[np.nan, np.zeros(2999)]
    options = {"family": family, "offset": offset, "missing": "drop"}
    Y = np.c_[y, y[::-1]]
    for penalty in ({}, {"l2": [1e-3, 0.1]}, {"l1": 1e-3}):
        fit = fastreg.fit(frame, Y, **options, **penalty)
        for target in range(2):
            own = {name: np.broadcast_to(value, 2)[target] for name, value in penalty.items()}
            alone = fastreg.fit(dense[1:], Y[1:, target], family=family, **own)
            assert_allclose(fit.predict(frame)[:, target], alone.predict(dense), 1e-7)
            assert violation(dense[1:], Y[1:, target], alone) < 1e-7
    assert fit.n_dropped == 1
    assert fastreg.fit(frame, y, family=family).coef[2:].sum() == pytest.approx(0, abs=1e-10)
    want = by_statsmodels(family, np.delete(dense, 2, 1)[1:], y[1:])
    assert_allclose(fastreg.summary(frame, y, **options).se, want.bse, 1e-9)


@every_family
@given(st.integers(0, 999), st.floats(-8, 8), st.sampled_from([0, 1e4]))
def test_raw_units(family, seed, exponent, level):
    X, y = outcomes(family, 200, 4, seed)
    units = 10.0 ** (exponent * np.array([1, -1, 0.5, 0]))
    table, want = (fastreg.summary(A, y, family=family) for A in ((X + level) * units, X))
    assert_allclose([table.coef[1:], table.se[1:]] * units, [want.coef[1:], want.se[1:]], 1e-8)
    options = {"family": family, "l1": 0.01, "standardize": True}
    raw = fastreg.fit((X + level) * units, y, **options)
    assert_near(raw.coef * units, fastreg.fit(X, y, **options).coef, 1e-7)


def test_rare_events_and_huge_counts():
    X, _ = problem(50_000, 2)
    rng = np.random.default_rng(1)
    rare = rng.random(50_000) < expit(X[:, 0] / 2 - 9)
    assert 2 < rare.sum() < 30
    assert_allclose(
        fastreg.summary(X, rare, family="binomial").coef,
        by_statsmodels("binomial", X, rare * 1.0).params,
        1e-9,
    )
    huge = rng.poisson(np.exp(22 + 3 * X[:500, 0])) * 1.0
    fit = fastreg.fit(X[:500], huge, family="poisson")
    assert violation(X[:500], huge, fit) < 1e-13 and abs(fit.coef[0] - 3) < 1e-6
    getcontext().prec = 50
    linear = [
        sum(map(Decimal.__mul__, map(Decimal, x), map(Decimal, fit.coef))) + Decimal(fit.intercept)
        for x in X[:500]
    ]
    exact = sum(
        t.exp() - y - y * (t - y.ln()) for t, y in zip(linear, map(Decimal, huge), strict=True)
    )
    assert fit.loss == pytest.approx(float(exact) / 250, 1e-7)


@every_family
@pytest.mark.parametrize("shift", [-900, 40, 900])
def test_huge_offsets_and_starts(family, shift):
    X, y = outcomes(family, 200, 3)
    want = fastreg.fit(X, y, family=family)
    fit = fastreg.fit(X, y, family=family, offset=np.full(200, shift))
    assert_allclose([*fit.coef, fit.intercept + shift], [*want.coef, want.intercept], 1e-9)
    assert_allclose(fastreg.fit(X, y, family=family, init=np.full(3, shift)).coef, want.coef, 1e-9)
    tilted = fastreg.fit(X, y, family=family, offset=X[:, 0] * shift / 100)
    assert tilted.coef[0] + shift / 100 == pytest.approx(want.coef[0], 1e-8)


def test_a_far_row_is_not_separation():
    X, y = outcomes("binomial", 200, 1)
    for far in (1e3, 1e6, 1e9):
        fit = fastreg.fit(np.r_[X[:, 0], far], np.r_[y, 1], family="binomial")
        assert fit.converged and fit.coef == pytest.approx(
            fastreg.fit(X, y, family="binomial").coef
        )


def separated_cases():
    X, y = outcomes("binomial", 600, 3)
    level = np.arange(600) % 4
    frame = pd.DataFrame(X).assign(c=pd.Categorical(level))
    tied = np.where(level == 0, 0.0, np.abs(X[:, 0]) * (2 * y - 1))
    yield "complete", "binomial", X, X[:, 0] + X[:, 1] > 0.3, {}
    yield "wide", "binomial", *outcomes("binomial", 30, 200), {}
    yield "with ties", "binomial", np.c_[tied, X[:, 1]], y, {}
    yield "one class", "binomial", X, np.ones(600), {"l2": 0.1}
    yield "no events", "poisson", X, np.zeros(600), {"l1": 0.1}
    yield "one row", "poisson", np.c_[X, np.arange(600) == y.argmin()], 3 * y, {}
    for family in THEIRS:
        for empty in (0, 2):
            yield f"level {empty}", family, frame, y * (level != empty), {}
        penalty = {"l1": 0.01, "penalty_weights": {"c": 0}}
        yield "an unpenalised level", family, frame, y * (level != 1), penalty
        for form in ("csr", "dask"):
            yield form, family, FORMATS[form](np.c_[X, level == 1]), y * (level != 1), {}
    for solver in ("qr", "cg", "gd", "sgd", "cd", fastreg.GradientDescent(step=0.1)):
        yield str(solver), "binomial", np.c_[X, level == 1], y * (level != 1), {"solver": solver}


@pytest.mark.parametrize("case", list(separated_cases()), ids=lambda case: f"{case[0]}-{case[1]}")
def test_separation_is_reported(case):
    _, family, X, y, options = case
    with pytest.warns(ConvergenceWarning, match="separation"):
        fit = fastreg.fit(X, y, family=family, **options)
    assert not fit.converged and np.isfinite([*fit.coef, fit.intercept]).all()
    if not options:
        with pytest.warns(ConvergenceWarning, match="separation"):
            assert not fastreg.path(X, y, family=family, l1=[0.0]).converged.any()
        assert fastreg.fit(X, y, family=family, l2=1e-6).converged
    if not options and X.shape[0] > X.shape[1]:
        with pytest.warns(ConvergenceWarning, match="separation"):
            assert "did not converge" in repr(fastreg.summary(X, y, family=family))


@given(st.integers(0, 10**6))
def test_separation_agrees_with_a_linear_programme(seed):
    from scipy.optimize import linprog

    rng = np.random.default_rng(seed)
    for _ in range(8):
        X = np.round(rng.normal(size=(14, 3)) * rng.choice([1, 9], 3))
        y = rng.random(14) < expit(X[:, 0])
        signed = sm.add_constant(X, has_constant="add") * (2 * y - 1)[:, None]
        best = linprog(-signed.sum(axis=0), -signed, np.zeros(14), bounds=(-1, 1))
        with warnings.catch_warnings(action="ignore"):
            assert fastreg.fit(X, y, family="binomial").converged == (best.fun > -1e-7)


@pytest.mark.parametrize("start", [-60, -800])
@pytest.mark.parametrize("coding", [0, 1])
def test_a_far_start_does_not_hide_separation(start, coding):
    X, y = outcomes("binomial", 200, 1)
    level = np.arange(200) % 4 == 0
    sign = 1 - 2 * coding
    init = fastreg.Fit(np.array([0.0, sign * start]), start * coding + 1e-9, 0.0, 0.0)
    with pytest.warns(ConvergenceWarning, match="separation"):
        fastreg.fit(np.c_[X, level ^ coding], y * ~level, family="binomial", init=init)


def test_bounds_can_prevent_separation():
    X, _ = problem(100, 2)
    fit = fastreg.fit(X, X[:, 0] > 0, family="binomial", bounds=(-5, 5))
    assert fit.coef[0] == 5 and violation(X, X[:, 0] > 0, fit, bounds=(-5, 5)) < 1e-9


def test_a_path_that_saturates():
    X, _ = problem(60, 150)
    y = X[:, 0] > 0
    path = fastreg.path(X, y, family="binomial", min_ratio=1e-9)
    assert 10 < len(path) < 100 and path[-1].score(X, y) > 0.999 > path[-2].score(X, y)
    given = fastreg.path(X, y, family="binomial", l1=[1e-6, 0, 0.1])
    assert given.l1.tolist() == [1e-6, 0.1]
    assert max(violation(X, y, fit) for fit in (*path, *given)) < 1e-6
    assert len(fastreg.path(X, y, family="binomial", max_features=4)[-1].support) >= 4


@every_family
@pytest.mark.parametrize(("p", "form"), [(5, "C"), (130, "csr"), (5, "dask")])
def test_cv_equals_fits_on_the_training_sets(family, p, form):
    X, y = outcomes(family, 150, p)
    folds, offset, weights = np.arange(150) % 3, np.sin(np.arange(150)), 1.0 + np.arange(150) % 2
    options = {"family": family, "standardize": True}
    cv = fastreg.cv(
        FORMATS[form](X), y, folds=folds, offset=offset, weights=weights, l1=[0.02, 0.3], **options
    )
    for fold, errors in enumerate(cv.fold_error):
        train, test = folds != fold, folds == fold
        for l1, error in zip(cv.path.l1, errors, strict=True):
            fit = fastreg.fit(
                X[train], y[train], l1=l1, offset=offset[train], weights=weights[train], **options
            )
            held_out = deviance(family, y[test], fit.predict(X[test], offset[test]))
            assert error == pytest.approx(np.average(held_out, weights=weights[test]), 1e-5)
    assert_allclose(cv.predict(X, offset), cv.best.predict(X, offset))


def test_cv_keeps_both_classes():
    X, _ = problem(60, 3)
    y = np.arange(60) < 2
    for seed in range(12):
        cv = fastreg.cv(X, y, family="binomial", folds=2, seed=seed, l2=[1, 0.1])
        assert np.isfinite(cv.fold_error).all()
    with pytest.raises(ValueError, match="only one class"):
        fastreg.cv(X, y, family="binomial", folds=np.arange(60) // 30)


@every_family
@pytest.mark.parametrize(
    "solver",
    ["cholesky", "qr", "svd", "cg", "gd", "sgd", "cd", fastreg.CoordinateDescent(False)],
    ids=str,
)
@pytest.mark.parametrize("penalty", [{}, {"l2": 0.1}, {"l1": 0.05}], ids=str)
def test_named_solvers(family, solver, penalty):
    X, y = outcomes(family, 300, 5)
    if "l1" in penalty and solver in ("cholesky", "qr", "svd", "cg"):
        with pytest.raises(fastreg.UnsuitableSolverError, match='"cd"'):
            fastreg.fit(X, y, family=family, solver=solver, **penalty)
        return
    fit, want = (fastreg.fit(X, y, family=family, solver=s, **penalty) for s in (solver, "auto"))
    assert fit.converged and fit.objective == pytest.approx(want.objective, 1e-7)
    assert fit.solver == {"cd": "newton", fastreg.CoordinateDescent(False): "cd"}.get(
        solver, solver
    )


@every_family
@pytest.mark.parametrize("form", ["C", "F", "csr", "dask"])
@pytest.mark.parametrize("batch", [None, 25])
def test_textbook_steps(family, form, batch):
    X, y = outcomes(family, 98, 4)
    X, y = X[:50], y[:50]
    offset = np.linspace(-1, 0, 50)
    coef, intercept = np.zeros(4), 0.0
    for start in [*range(0, 50, batch or 50)] * 6:
        rows = slice(start, start + (batch or 50))
        residual = y[rows] - MEANS[family](X[rows] @ coef + intercept + offset[rows])
        coef = coef + 0.02 * (2 * residual @ X[rows] / len(residual) - 0.2 * coef)
        coef -= np.clip(coef, -0.02 * 0.05, 0.02 * 0.05)
        intercept += 0.04 * residual.mean()
    solver = fastreg.MiniBatch(batch, 0.02, False) if batch else fastreg.GradientDescent(0.02)
    held = FORMATS[form](X).rechunk(25) if form == "dask" else FORMATS[form](X)
    options = {"family": family, "offset": offset, "l1": 0.05, "l2": 0.1}
    fit = fastreg.fit(held, y, solver=solver, max_iter=6, tol=0, history=True, **options)
    assert_allclose([*fit.coef, fit.intercept], [*coef, intercept], 1e-11)
    assert fit.history.coef.shape == (6, 4)


@every_family
def test_a_step_that_diverges_names_one_that_works(family):
    X, y = outcomes(family, 100, 3)
    with pytest.raises(fastreg.DivergenceError) as caught:
        fastreg.fit(X, y, family=family, solver=fastreg.GradientDescent(50))
    fit = fastreg.fit(X, y, family=family, solver=fastreg.GradientDescent(caught.value.step))
    assert fit.objective == pytest.approx(fastreg.fit(X, y, family=family).objective, 1e-11)


@every_family
def test_history_and_limits(family):
    X, y = outcomes(family, 100, 3)
    fit = fastreg.fit(X, y, family=family, history=True)
    assert fit.converged and np.all(np.diff(fit.history.objective) <= 1e-15)
    assert fastreg.plot.history(fit).get_ylabel() == "mean deviance"
    assert (
        "deviance" in fastreg.plot.cv(fastreg.cv(X, y, family=family, n_penalties=3)).get_ylabel()
    )
    assert fastreg.fit(X, y, family=family, max_iter=12, tol=0).n_iter == 12
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not fastreg.fit(X, y, family=family, max_iter=1).converged
    assert fastreg.fit(X, y, family=family, init=fit, max_iter=1).converged


@every_family
@every_format
def test_loss_and_gradient(family, form):
    X, y = outcomes(family, 61, 5)
    y[:9] *= 0.3
    coef, weights, offset = np.linspace(-1, 1, 5), np.linspace(1, 2, 61), np.linspace(-3, 3, 61)
    value, gradient = fastreg.loss_and_gradient(
        form(X), y, coef, l2=0.1, weights=weights, family=family, offset=offset
    )
    mean = MEANS[family](X @ coef + offset)
    w = weights / weights.sum()
    assert value == pytest.approx(w @ deviance(family, y, mean) + 0.1 * coef @ coef, 1e-13)
    assert_allclose(gradient, 2 * (w * (mean - y)) @ X + 0.2 * coef, 1e-12)


def test_the_exponential_and_the_logarithm_keep_their_digits():
    for linear in np.r_[np.linspace(-700, 700, 301), np.linspace(-3, 3, 301)]:
        loss, _ = fastreg.loss_and_gradient([[1.0]], [0], [linear], family="poisson")
        assert loss == pytest.approx(2 * np.exp(linear), rel=5e-16, abs=0)
        loss, slope = fastreg.loss_and_gradient([[1.0]], [0], [linear], family="binomial")
        assert_allclose([loss, *slope], [2 * np.logaddexp(0, linear), 2 * expit(linear)], 1e-15)


def test_an_offset_for_squared_error():
    X, y = problem(50, 3)
    offset = np.sin(np.arange(50))
    fit = fastreg.fit(X, y, offset=offset, l1=0.1)
    assert_allclose(fit.predict(X, offset), fastreg.fit(X, y - offset, l1=0.1).predict(X) + offset)
    assert_allclose(fastreg.summary(X, y, offset=offset).se, fastreg.summary(X, y - offset).se)
    assert_allclose(fastreg.cv(X, y, offset=offset).error, fastreg.cv(X, y - offset).error)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [0, 1, -1, 1], "family": "binomial"}, "between 0 and 1, but it holds -1"),
        ({"y": [0, 1, 2.5, 1], "family": "binomial"}, r"holds 2\.5"),
        ({"y": [0, 1, -0.5, 1], "family": "poisson"}, r"not be negative, but it holds -0\.5"),
        ({"y": [0, 1, np.nan, 1], "family": "poisson"}, "y contains NaN"),
        ({"family": "gamma"}, 'one of "gaussian", "binomial", "poisson"'),
        ({"family": "poisson", "offset": [0, -np.inf, 0, 0]}, "offset contains infinity"),
        ({"family": "poisson", "offset": [0, np.nan, 0, 0]}, "offset contains NaN"),
        ({"family": "poisson", "offset": [0, 0]}, "each of the 4 rows"),
        ({"family": "poisson", "offset": 1000, "intercept": False}, "overflows"),
    ],
)
@pytest.mark.parametrize("function", [fastreg.fit, fastreg.path, fastreg.summary])
def test_errors(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(**{"X": [1.0, 2, 3, 4], "y": [0, 1, 0, 1]} | options)


def test_absorb_is_refused_by_name():
    with pytest.raises(ValueError, match='absorb needs family="gaussian"'):
        fastreg.summary([1.0, 2, 3, 4], [0, 1, 0, 1], absorb=[0, 0, 1, 1], family="poisson")


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning:sklearn")
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LogisticRegression", {"C": 0.3, "solver": "newton-cholesky"}),
        ("LogisticRegression", {"class_weight": "balanced", "solver": "newton-cholesky"}),
        ("LogisticRegression", {"C": np.inf, "fit_intercept": False, "solver": "newton-cholesky"}),
        (
            "LogisticRegression",
            {"penalty": "elasticnet", "l1_ratio": 0.6, "C": 0.05, "solver": "saga"},
        ),
        ("LogisticRegression", {"l1_ratio": 0.6, "alpha": 20, "solver": "newton-cd-gram"}),
        ("PoissonRegressor", {"l1_ratio": 0.6, "alpha": 0.2, "solver": "newton-cd-gram"}),
        ("PoissonRegressor", {"alpha": 0.2, "solver": "newton-cholesky"}),
        ("RidgeClassifier", {"alpha": 3, "class_weight": {"a": 2}}),
    ],
)
def test_estimators_agree_with_scikit_learn(name, parameters):
    if parameters.keys() - getattr(linear_model, name)().get_params():
        pytest.skip("this release of scikit-learn lacks one of these parameters")
    X, y = outcomes("binomial" if name.startswith("Log") else "poisson", 120, 4)
    y = y if name.startswith("Poisson") else np.array(list("abc"))[y.clip(max=2).astype(int)]
    weights = np.linspace(0.5, 2, 120)
    ours, theirs = (
        getattr(module, name)(tol=1e-12, max_iter=10**5, **parameters).fit(X, y, weights)
        for module in (estimators, linear_model)
    )
    for key in ("coef_", "intercept_"):
        assert_allclose(getattr(ours, key), getattr(theirs, key), 1e-6, 1e-8, strict=True)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    if name.startswith("Log"):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), 1e-6)
        with pytest.raises(ValueError, match="needs two classes, but y has 3"):
            ours.fit(X, np.arange(120) % 3)
