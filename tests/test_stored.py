"""What users stored with a release still opens. The pickles are of format 1, from version 0.1."""

import pickle
from pathlib import Path

import numpy as np
from helpers import exact
from numpy.testing import assert_allclose
from sklearn.base import clone

import fastreg

X = np.array([[0.0, 1], [1, 0], [2, 2], [3, 7], [4, 1], [6, 2], [5, 5]])
y = np.array([1.0, 2, 5, 9, 4, 7, 11])


def load(name):
    return pickle.loads(Path(__file__).with_name(name).read_bytes())


def test_moments_fits_and_cross_validation():
    moments, fit, cv = load("stored_format_1.pickle")
    assert_allclose([moments.fit().coef, fit.coef], [exact(X[:5], y[:5])] * 2)
    assert_allclose(cv.best.predict(X), fastreg.fit(X[:5], y[:5], l1=cv.best.l1).predict(X))
    assert_allclose(moments.update(X[5:], y[5:]).fit().coef, exact(X, y))
    assert fit.target_names is None and len(fit.to_frame()) == 3


def test_summaries_paths_and_histories():
    stored = load("stored_format_1_more.pickle")
    assert repr(stored["summary"]) == repr(fastreg.summary(X, y, robust=True))
    old, new = stored["summary"], fastreg.summary(X, y, robust=True)
    assert_allclose(old.predict(X).to_frame(), new.predict(X).to_frame())
    assert (old.n_dropped, old.n_clusters, old.fit.levels) == (0, None, None)
    assert_allclose(stored["path"][2].coef, fastreg.path(X, np.c_[y, -y], n_penalties=3).coef[2])
    assert stored["history"].history.coef.shape == (3, 2)


def test_fitted_estimators():
    stored = load("stored_format_1_more.pickle")
    for model, want in zip(stored["estimators"], stored["predictions"], strict=True):
        assert_allclose([model.predict(X), clone(model).fit(X, y).predict(X)], [want, want])
