import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import problem
from numpy.testing import assert_allclose

import fastreg
from fastreg import plot

X, y = problem(50, 3)
NAMES = [r"$\notmath{$", "_hidden", "price ($)"]
FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()  # fails if a name was read as mathematics
    plt.close(figure)


def test_history(ax):
    fit = fastreg.fit(X, y, solver="gd", history="loss")
    assert plot.history(fit, ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), [*fit.history.loss, fit.loss])
    with pytest.raises(ValueError, match="history=True"):
        plot.history(fastreg.fit(X, y), ax)


def test_path(ax):
    assert plot.path(fastreg.path(FRAME, y, l2=[1, 0.1, 0]), ax) is ax
    assert {text.get_text() for text in ax.get_legend().get_texts()} == set(NAMES)


def test_cv(ax):
    cv = fastreg.cv(X, y)
    assert [line.get_xdata()[0] for line in plot.cv(cv, ax).lines[1:]] == [cv.best.l1, cv.one_se.l1]


def test_coefficients(ax):
    plot.coefficients(fastreg.fit(FRAME, y), [2, -1, 1.5], ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == NAMES
    assert_allclose(ax.lines[-1].get_ydata(), [2, -1, 1.5])


def test_predictions(ax):
    fit = fastreg.fit(FRAME, y)
    assert_allclose(
        plot.predictions(fit, FRAME, y, ax).collections[0].get_offsets(), np.c_[fit.predict(X), y]
    )
    plot.predictions(fastreg.fit(FRAME[NAMES[:1]], y), FRAME, y, ax)
    assert ax.get_xlabel() == NAMES[0]


def test_rolling(ax):
    days = pd.date_range("2024-01-01", periods=25, name="$day$ $", tz="UTC").repeat(2)
    Y = pd.DataFrame({"a": y, "b": -y}, days)
    fits = fastreg.rolling(FRAME.set_axis(days), Y, 20, groups=[*"uv"] * 25, se=True)
    assert plot.rolling(fits, ax, group="v", target="b", columns=[NAMES[0], 2], level=0.9) is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == NAMES[::2]
    assert_allclose(ax.lines[1].get_ydata(), fits.coef[1::2, 2, 1])
    corners = ax.collections[1].get_paths()[0].vertices
    last = np.unique(corners[corners[:, 0] == corners[:, 0].max(), 1])
    assert_allclose(last, fastreg.summary(X[11::2], -y[11::2], level=0.9).interval[3])
    for given, message in [
        ({"target": "a"}, "Pass group"),
        ({"group": "u"}, "Pass target"),
        ({"group": "w"}, "not fitted"),
        ({"group": "u", "target": 0, "columns": "z"}, "lack the columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot.rolling(fits, ax, **given)


def test_throughput_has_a_panel_for_each_column_count():
    shapes = ["90x2", "30x4", "30x2", "90x4"]
    results = fastreg.compare(shapes=shapes, solvers={"_$a$": "auto"}, rounds=1, time_limit=1e6)
    for ax in (None, plt.subplots()[1]):
        panels = plot.throughput(results, ax).figure.axes
        assert [panel.get_title()[-9:] for panel in panels] == ["2 columns", "4 columns"]
        ours, _, limit = panels[0].lines
        assert list(ours.get_xdata()) == list(limit.get_xdata()) == [30, 90]
        assert list(ours.get_ydata()) == [results[at]["gb_per_second"] for at in (2, 0)]
        assert panels[1].get_legend().get_texts()[0].get_text() == "_$a$"
    old = json.loads(Path(__file__).with_name("stored_format_1_comparison.json").read_text())
    assert plot.throughput(old).get_title() == "ridge, 4 columns"
