"""Cross-validation against plain refits."""

import numpy as np
import pytest
from helpers import every_format, exact, problem
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import fastreg


def refits(X, y, pairs, path, weights=None, **options):
    """The error of each fold that holds out some weight, and that weight."""
    w, errors, totals = np.ones(len(y)) if weights is None else weights, [], []
    for train, test in (pair for pair in pairs if w[pair[1]].any()):
        fits = [
            fastreg.fit(X[train], y[train], l1=fit.l1, l2=fit.l2, weights=w[train], **options)
            for fit in path
        ]
        errors.append(
            [np.average((fit.predict(X[test]) - y[test]) ** 2, weights=w[test]) for fit in fits]
        )
        totals.append(w[test].sum())
    return np.array(errors), np.array(totals)


@every_format
@pytest.mark.parametrize("shape", [(90, 7), (45, 600)])
@pytest.mark.parametrize("penalty", [{}, {"l2": "auto"}])
def test_labelled_folds(form, shape, penalty):
    X, y = problem(*shape, density=0.8)
    labels = np.array(list("abc"))[np.arange(len(y)) * 3 // len(y)]
    X[labels == "a"] *= 5  # would show in the scaling, if it leaked
    options = {"weights": np.arange(len(y)) % 4 * 1.0, "standardize": True}
    cv = fastreg.cv(form(X), y, folds=labels, n_penalties=6, **penalty, **options)
    pairs = [(labels != label, labels == label) for label in "abc"]
    errors, totals = refits(X, y, pairs, cv.path, **options)
    assert_allclose(cv.fold_error, errors, 1e-7)
    assert_allclose(cv.error, np.average(errors, 0, totals), 1e-7)
    assert_allclose(cv.error_se**2, np.average((errors - cv.error) ** 2, 0, totals) / 2, 1e-6)


@pytest.mark.parametrize(
    "splitter",
    [KFold(4), TimeSeriesSplit(3, gap=2), ShuffleSplit(3, random_state=0), GroupKFold(3)],
)
def test_splitters_and_pairs(splitter):
    X, y = problem(70, 8)
    grouped = isinstance(splitter, GroupKFold)
    pairs = list(splitter.split(X, y, np.arange(70) // 5 if grouped else None))
    cv = fastreg.cv(X, y, folds=iter(pairs) if grouped else splitter, n_penalties=5, l1_ratio=0.7)
    assert_allclose(cv.fold_error, refits(X, y, pairs, cv.path)[0], 1e-8)


@every_format
@pytest.mark.parametrize("shape", [(24, 4), (14, 220)])
@pytest.mark.parametrize(
    "kind", ["plain", "weights", "units", "unpenalised", "no intercept", "heavy row"]
)
def test_leave_one_out_ridge(form, shape, kind):
    X, y = problem(*shape)
    n, p = shape
    X[:, :2] *= [1e8, 1e-4] if kind == "units" else 1
    options = {
        "weights": {"weights": np.arange(n) % 3 * 1.0},
        "heavy row": {"weights": np.r_[1e9, np.ones(n - 1)]},
        "unpenalised": {"penalty_weights": np.arange(p) > 0},
        "no intercept": {"intercept": False},
    }.get(kind, {})
    cv = fastreg.cv(form(X), y, folds="loo", l2=[1e-3, 10, 0.1], **options)
    pairs = [(np.arange(n) != row, [row]) for row in range(n)]
    assert_allclose(cv.fold_error, refits(X, y, pairs, cv.path, **options)[0], 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"l2": [0.1, 0], "standardize": True},
        {"l2": [1, 0.1], "bounds": (0, 1)},
        {"l1": [1, 0.1]},
        {"l2": [1, 0]},
    ],
)
@pytest.mark.parametrize("p", [3, 40])
def test_leave_one_out_where_the_shortcut_fails(options, p):
    X, y = problem(15, p)
    X = np.column_stack([X, np.arange(15) == 4])  # one row has a leverage of one
    cv = fastreg.cv(X, y, folds="loo", **options)
    others = {name: value for name, value in options.items() if name not in ("l1", "l2")}
    pairs = [(np.arange(15) != row, [row]) for row in range(15)]
    assert_allclose(cv.fold_error, refits(X, y, pairs, cv.path, **others)[0], 1e-7)


def test_the_two_choices():
    X, y = problem(80, 30, noise=2)
    cv = fastreg.cv(X, y)
    best = cv.error.argmin()
    assert cv.best.l1 == cv.path.l1[best] < cv.one_se.l1
    assert cv.one_se.l1 == cv.path.l1[cv.error <= cv.error[best] + cv.error_se[best]].max()
    assert_allclose(cv.best.coef, fastreg.fit(X, y, l1=cv.best.l1).coef, atol=1e-10)
    assert fastreg.cv(X, y, l1=cv.path.l1[::-1]).one_se.l1 == cv.one_se.l1
    assert not np.array_equal(cv.error, fastreg.cv(X, y, seed=1).error)


def test_each_target_has_its_own_choice():
    X, y = problem(60, 10)
    Y = np.column_stack([y, np.random.default_rng(5).standard_normal(60)])
    both = fastreg.cv(X, Y, n_penalties=20)
    for target in range(2):
        alone = fastreg.cv(X, Y[:, target], l1=both.path.l1)
        assert_allclose(both.error[:, target], alone.error)
        assert_allclose(both.best.coef[:, target], alone.best.coef, atol=1e-12)


@pytest.mark.parametrize(
    "folds", [1, 99, "ten", np.zeros(20), np.arange(5), [([0, 1], [25])], [([], [1])], 2.5]
)
def test_bad_folds(folds):
    with pytest.raises(ValueError, match="folds"):
        fastreg.cv(*problem(20, 2), folds=folds)


def test_pairs_may_hold_slices_and_negative_rows():
    X, y = problem(30, 3)
    pairs = [(slice(20), slice(20, None)), (np.arange(-20, 0), [0, 1, -25])]
    cv = fastreg.cv(X, y, folds=pairs, n_penalties=3)
    assert_allclose(cv.fold_error, refits(X, y, pairs, cv.path)[0])


@every_format
@pytest.mark.parametrize("dropped", [0, 1], ids=["every level", "one level left out"])
def test_levels_of_one_member_are_left_out_exactly_without_refits(form, dropped):
    level = np.r_[np.arange(6), 6 + np.arange(18) % 3]
    X = np.c_[np.eye(9)[level][:, : 9 - dropped], np.arange(24) % 5]
    y, weights, l2 = np.sin(np.arange(24.0)), 1 + np.arange(24) % 2, [1e-11, 1e-8, 1.0]
    found = fastreg.cv(form(X), y, l2=l2, folds="loo", weights=weights)
    assert found.path.passes < 12
    for row, at in [(0, 0), (1, 1), (2, 2), (10, 0)]:
        rest = np.arange(24) != row
        coef = exact(X[rest], y[rest], l2[at], weights[rest])
        residuals = y - X @ coef
        want = residuals[row] - np.average(residuals[rest], weights=weights[rest])
        assert found.fold_error[row, at] == pytest.approx(want**2, rel=1e-9)
