"""The estimators against scikit-learn's checks and its own classes."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import problem
from numpy.testing import assert_allclose
from sklearn import config_context, linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastreg import estimators
from fastreg.estimators import _base

TIGHT = {"tol": 1e-13, "max_iter": 10**6}
CASES = [
    ("LinearRegression", {}),
    ("LinearRegression", {"fit_intercept": False}),
    ("LinearRegression", {"positive": True}),
    ("Ridge", {"alpha": 7}),
    ("Ridge", {"positive": True, **TIGHT}),
    ("Lasso", {"alpha": 0.1, **TIGHT}),
    ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3, "positive": True, **TIGHT}),
    ("RidgeCV", {"store_cv_results": True}),
    ("RidgeCV", {"scoring": "neg_mean_absolute_error", "store_cv_results": True}),
    ("RidgeCV", {"alpha_per_target": True, "alphas": [0.1, 3, 100]}),
    ("RidgeCV", {"cv": 3}),
    ("LassoCV", {"alphas": 12, **TIGHT}),
    ("LassoCV", {"alphas": [0.01, 1, 0.1], "positive": True, **TIGHT}),
    ("ElasticNetCV", {"alphas": 7, "l1_ratio": [0.2, 0.9], "cv": 3, **TIGHT}),
]
COMPARED = (
    "coef_ intercept_ rank_ singular_ alpha_ alphas_ l1_ratio_ mse_path_ best_score_ cv_results_"
)


@parametrize_with_checks([getattr(estimators, name)() for name in estimators.__all__])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", estimators.__all__)
def test_same_parameters_and_defaults(name):
    ours, theirs = (
        inspect.signature(getattr(module, name)).parameters for module in (estimators, linear_model)
    )
    assert {key: value.default for key, value in ours.items()} == {
        key: value.default for key, value in theirs.items()
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize(("name", "parameters"), CASES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("targets", [None, 1, 2])
def test_same_answers(name, parameters, weighted, targets):
    X, y = problem(70, 9)
    if targets:
        y = np.column_stack([y, X[:, 8] ** 2])[:, : 1 if name.endswith(("oCV", "tCV")) else targets]
    weights = np.linspace(0.5, 4, 70) if weighted else None
    ours, theirs = (
        getattr(module, name)(**parameters).fit(X, y, weights)
        for module in (estimators, linear_model)
    )
    assert {key for key in vars(theirs) if key.endswith("_")} <= set(vars(ours))
    for key in set(COMPARED.split()) & set(vars(theirs)):
        assert np.shape(getattr(ours, key)) == np.shape(getattr(theirs, key)), key
        assert_allclose(getattr(ours, key), getattr(theirs, key), 1e-6, 1e-7, err_msg=key)
    assert_allclose(ours.predict(sp.coo_array(X)), theirs.predict(X), 1e-6, 1e-7)


def test_singular_values_of_large_data():
    X, y = problem(5000, 6)
    ours, theirs = (
        module.LinearRegression().fit(X, y, np.arange(5000))
        for module in (estimators, linear_model)
    )
    assert_allclose(ours.singular_, theirs.singular_, 1e-10)


def test_in_a_pipeline_on_two_workers():
    X, y = problem(200, 12)
    scores = [
        GridSearchCV(
            make_pipeline(StandardScaler(), model), {"lasso__alpha": [0.01, 0.3]}, n_jobs=2
        )
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for model in (estimators.Lasso(), linear_model.Lasso(**TIGHT))
    ]
    assert_allclose(*scores, 1e-8)


@pytest.mark.parametrize("name", estimators.__all__)
def test_each_is_an_instance_of_the_class_that_it_replaces(name):
    assert isinstance(getattr(estimators, name)(), getattr(linear_model, name))


def test_ransac_takes_our_least_squares():
    X, y = problem(80, 3)
    ours, theirs = (
        linear_model.RANSACRegressor(module.LinearRegression(), random_state=0).fit(X, y)
        for module in (estimators, linear_model)
    )
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV", "ElasticNetCV"])
def test_groups_and_weights_are_routed(name):
    X, y = problem(60, 5)
    metadata = {"groups": np.arange(60) // 7, "sample_weight": np.linspace(0.5, 4, 60)}
    options = {
        "alphas": [0.01, 0.3, 30],
        "cv": GroupKFold(3),
        **({} if name == "RidgeCV" else TIGHT),
    }
    with config_context(enable_metadata_routing=True):
        ours, theirs = (
            make_pipeline(getattr(module, name)(**options).set_fit_request(sample_weight=True)).fit(
                X, y, **metadata
            )[0]
            for module in (estimators, linear_model)
        )
    for key in {"coef_", "mse_path_", "best_score_"} & set(vars(theirs)):
        assert_allclose(getattr(ours, key), getattr(theirs, key), 1e-6)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        getattr(estimators, name)(**options).fit(X, y, **metadata)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("requested", [True, False])
def test_a_scorer_gets_weights_only_if_it_asks(cv, requested):
    X, y = problem(60, 5)
    with config_context(enable_metadata_routing=True):
        scoring = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=requested)
        ours, theirs = (
            module.RidgeCV(cv=cv, scoring=scoring).fit(X, y, sample_weight=np.linspace(0.5, 4, 60))
            for module in (estimators, linear_model)
        )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_unknown_choices_are_refused():
    for model in (estimators.Ridge(solver="choleski"), estimators.Lasso(selection="best")):
        with pytest.raises(ValueError, match="must be one of"):
            model.fit(*problem(20, 2))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("cv", [None, 3])
def test_a_score_of_nan_does_not_win(cv):
    def scoring(model, X, y):
        error = np.mean((model.predict(X) - y) ** 2)
        return -error if error > 1 else np.nan

    X, y = problem(60, 4)
    assert estimators.RidgeCV([0.01, 1e3, 100], cv=cv, scoring=scoring).fit(X, y).alpha_ == 100
    with pytest.raises(ValueError, match="NaN"):
        estimators.RidgeCV([0.01, 0.1], cv=cv, scoring=scoring).fit(X, y)


def test_a_parameter_of_a_later_scikit_learn_is_not_ignored(monkeypatch):
    class Later(estimators.Ridge):
        """As if `positive` were new."""

    monkeypatch.setattr(_base, "_KNOWN_PARAMETERS", _base._KNOWN_PARAMETERS.replace("positive", ""))
    assert Later(alpha=0).fit([[0.0], [1.0]], [1.0, 0.0]).coef_ == pytest.approx(-1)
    with pytest.raises(ValueError, match="does not support the 'positive' parameter"):
        Later(positive=True).fit([[0.0], [1.0]], [1.0, 0.0])
