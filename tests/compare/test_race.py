"""`fastreg.compare`. No test depends on who wins, or on how long anything takes."""

from itertools import count

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from helpers import problem
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import fastreg
from fastreg._compare import machine, race
from fastreg._compare.contestants import KNOWN
from fastreg._compare.task import Task


def compare(*data, **options):
    return fastreg.compare(*data, **{"time_limit": 1e6, "rounds": 3, **options})


def by_solver(results):
    return {record["solver"]: record for record in results}


def test_records_mark_wrong_answers_and_failures():
    def broken(X, y):
        raise RuntimeError("no luck")

    solvers = {
        "auto": "auto",
        "gd": "gd",
        "numpy.solve": "solve",
        "zeros": lambda X, y: np.zeros(4),
        "broken": broken,
    }
    results = compare(*problem(200, 4), solvers=solvers)
    table = pd.DataFrame(results).set_index("solver")
    assert list(table.correct) == [True, True, True, False, None]
    assert table.speedup["numpy.solve"] == 1 and table.passes["gd"] > 1
    assert table.rows_per_second["auto"] == pytest.approx(200 / table.seconds["auto"])
    assert "WRONG" in repr(results) and "no luck" in repr(results) and "BLAS" in repr(results)
    assert pl.DataFrame(results).height == 5
    auto, _, solve, *_ = results
    assert auto["seconds"] == np.median(auto["samples"]) and len(auto["samples"]) == 3
    assert auto["speedup"] == np.median(np.divide(solve["samples"], auto["samples"]))
    assert auto["speedup_low"] < auto["speedup"] < auto["speedup_high"]
    assert auto["share_of_limit"] == auto["limit_seconds"] / auto["seconds"] > 0


@pytest.mark.parametrize(
    ("options", "job", "fits", "baseline"),
    [
        ({"shapes": "60x6", "l1": 0.05}, "fit", 1, "numpy.cd"),
        ({"shapes": (60, 6), "l2": 0.1, "density": 0.2}, "fit", 1, "sklearn"),
        ({"shapes": "60x6", "l1": "auto"}, "l1 path", 100, "sklearn"),
        ({"shapes": "60x6", "l1": [0.01, 0.1], "l2": 0.1}, "l1 path", 2, "sklearn"),
        ({"shapes": "60x6", "l2": [1, 0.1, 0.01]}, "l2 path", 3, "numpy.solve"),
        ({"shapes": "60x6", "targets": 4}, "targets", 4, "numpy.solve"),
        ({"shapes": "60x6", "targets": 3, "l1": 0.1}, "targets", 3, "sklearn"),
        ({"shapes": "200x3", "family": "binomial"}, "fit", 1, "sklearn"),
        ({"shapes": "200x3", "family": "binomial", "l1": 0.01}, "fit", 1, "sklearn"),
        ({"shapes": "200x3", "family": "poisson", "l2": 0.1}, "fit", 1, "sklearn"),
        ({"shapes": "7x20x3", "l2": 0.1, "layout": "F"}, "stack", 7, "numpy.solve"),
        ({"shapes": "7x20x3", "l1": 0.1}, "stack", 7, "sklearn"),
    ],
    ids=str,
)
def test_the_default_line_up_is_right_for_every_job(options, job, fits, baseline):
    results = compare(threads=1, rounds=1, **options)
    assert all(record["correct"] or "sparse" in record["note"] for record in results), results
    shared = {(r["job"], r["fits"], r["baseline"], r["threads"]) for r in results}
    assert shared == {(job, fits, baseline, 1)} and results[0]["speedup"] > 0


RIVAL_PROBLEMS = [
    {},
    {"l2": 0.1},
    {"l1": 0.05},
    {"l1": [0.1, 0.05]},
    {"l1": 0.05, "l2": 0.1, "density": 0.5},
    {"family": "binomial", "l1": 0.02},
    {"family": "poisson"},
]


@pytest.mark.parametrize("name", ["scipy", "statsmodels", "glum", "skglm", "celer", "glmnet"])
def test_a_rival_gets_the_same_problem(name):
    pytest.importorskip(name)
    results = [compare(shapes="150x4", solvers=name, rounds=1, **own)[0] for own in RIVAL_PROBLEMS]
    assert [r["note"] for r in results if not (r["correct"] or "skipped" in r["note"])] == []
    assert sum(bool(record["correct"]) for record in results) >= 2


def test_estimators_enter_unfitted_and_without_an_intercept():
    X, y = problem(100, 3)
    ridge = Ridge(alpha=10)
    solvers = [ridge, fastreg.estimators.Ridge(10), LinearRegression, Ridge(10), Lasso(1)]
    results = compare(X, np.c_[y, -y], l2=0.1, solvers=solvers)
    assert [record["correct"] for record in results] == [True, True, False, True, False]
    assert [record["solver"] for record in results][::3] == ["sklearn.Ridge", "sklearn.Ridge (2)"]
    assert "penalty" in results[2]["note"] and ridge.fit_intercept and not hasattr(ridge, "coef_")


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("from_call", [0, 3])
def test_a_contestant_that_changes_its_input_harms_nobody(form, from_call):
    dense, y = problem(50, 3)
    X, calls = form(dense), count()
    want = np.linalg.lstsq(dense, y)[0]

    def vandal(X, y):
        if next(calls) >= from_call:
            (X.data if sp.issparse(X) else X)[:] = 0
            y += 1
        return want

    results = compare(X, y, solvers=[vandal, "auto", "sklearn"])
    assert all(record["correct"] for record in results)
    assert from_call or "changes its input" in results[0]["note"]
    assert np.array_equal(sp.csr_array(X).toarray(), dense) and np.array_equal(y, problem(50, 3)[1])


def test_a_copy_keeps_its_strides():
    X = np.arange(60.0).reshape(10, 6)[::-2, ::3]
    copy = Task(X, X[:, 0]).copy()
    assert copy.X.strides == X.strides and np.array_equal(copy.X, X)
    assert not np.shares_memory(copy.X, X)


def test_a_failure_in_a_later_round_ends_only_that_row():
    calls = count()

    def tiring(X, y):
        assert next(calls) < 3, "tired"
        return np.linalg.lstsq(X, y)[0]

    results = compare(shapes="30x2", solvers=[tiring, "auto"])
    assert "tired" in results[0]["note"] and results[0]["seconds"] is None and results[1]["seconds"]


def test_a_lasso_that_only_fits_as_well_is_wrong():
    X, y = problem(40, 2)
    X = X[:, [0, 1, 1]]
    best = fastreg.fit(X, y, l1=0.01, intercept=False).coef
    even = np.r_[best[0], [best[1:].mean()] * 2]
    solvers = [lambda X, y, l1: even, lambda X, y, l1: even + np.array([0, 9, -9])]
    assert [r["correct"] for r in compare(X, y, l1=0.01, solvers=solvers)] == [True, False]


def test_memory_is_reported():
    def greedy(X, y):
        return np.ones(2_000_000)[:3]

    results = by_solver(compare(shapes="2000x3", solvers=[greedy, "auto"]))
    assert 16e6 <= results["greedy"]["memory_bytes"] < 24e6
    assert results["auto"]["memory_bytes"] < 8e6


@pytest.mark.parametrize(
    ("samples", "busy", "noisy"),
    [
        ([1, 1.02, 1], False, False),
        ([1, 2, 1], False, True),
        ([1, 1, 1], True, True),
        ([1], False, True),
    ],
)
def test_a_noisy_row_says_so(samples, busy, noisy, monkeypatch):
    monkeypatch.setattr(race, "take_turns", lambda *_, **__: [samples, [1] * len(samples)])
    monkeypatch.setattr(machine.LoadMeter, "is_busy", lambda _: busy)
    results = compare(shapes="30x2", solvers=["auto", "solve"])
    assert results[0]["noisy"] == ("noisy" in results[0]["note"]) == noisy
    assert ("Other programs" in repr(results)) == busy


def test_the_limit_is_the_slower_of_reading_and_arithmetic():
    limits = machine.Limits(bytes_per_second=1e9, flops_per_second=1e9)
    narrow, broad = (Task(np.zeros((1000, p)), np.zeros(1000)) for p in (2, 100))
    assert limits.least_seconds(narrow) == 16_000 / 1e9
    assert limits.least_seconds(broad) == (1000 * 100**2 + 2 * 1000 * 100) / 2e9


def test_skips_give_their_reason(monkeypatch):
    results = fastreg.compare(
        shapes=[(5, 400_000)], solvers=["numpy.solve", "numpy.qr"], time_limit=1e-4
    )
    assert "memory" in results[0]["note"] and "would take" in results[1]["note"]
    monkeypatch.setattr(
        "fastreg._compare.contestants.find_spec", lambda name: None if name == "glum" else 1
    )
    results = compare(shapes="4x9x2", l1=0.1, solvers=["glum", "qr", "gd"])
    reasons = ["is not installed", "has no l1 penalty", "fit_many has no choice of solver"]
    assert [record["note"] for record in results] == [f"skipped: {why}" for why in reasons]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": "fifty"}, "5000x20"),
        ({"shapes": 50}, "5000x20"),
        ({"shapes": "9x2", "solvers": "fast"}, ", ".join(list(KNOWN)[:3])),
        ({"shapes": "9x2", "l1": "auto", "targets": 2}, "one target"),
        ({"shapes": "3x9x2", "family": "poisson"}, "stack"),
        ({"shapes": "9x2", "rounds": 0}, "rounds"),
        ({"shapes": "9x2", "accuracy": -1}, "accuracy"),
        ({"shapes": "5x9", "family": "binomial"}, "no optimum"),
        ({"X": np.ones((3, 4, 2)), "y": np.ones(3)}, r"\(m, n\)"),
        ({"X": np.ones((3, 2))}, "both X and y"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        fastreg.compare(**options)
