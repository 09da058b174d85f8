"""Saving, loading, and one run against another."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import fastreg
from fastreg import Comparison

FORMAT_1 = Path(__file__).parents[1] / "stored_format_1_comparison.json"
NAMES = ["=1+1", "'quoted", "12", 'a,"b"\nü']


@pytest.fixture
def run():
    own = dict.fromkeys(NAMES, lambda X, y, l2: np.full((2, 2), np.nan))
    solvers = {"auto": "auto", "numpy.solve": "solve", "fails": lambda X, y: 0, **own}
    return fastreg.compare(shapes="30x2", l2=[1, 0.1], solvers=solvers, rounds=3, time_limit=1e6)


def with_times(run, margin=0.05, busy=False, **seconds):
    times = {"auto": seconds.get("auto", 1.0), "numpy.solve": seconds.get("numpy", 1.0)}
    made = (r | {"seconds": times[r["solver"]], "margin": margin, "busy": busy} for r in run[:2])
    return Comparison(made)


@pytest.mark.parametrize("name", ["run.json", "run.csv"])
def test_a_run_comes_back_whole(run, name, tmp_path):
    run.save(tmp_path / name)
    loaded = Comparison.load(tmp_path / name)
    assert loaded == run and vars(loaded) == vars(run) and repr(loaded) == repr(run)
    assert loaded.versions["fastreg"] == fastreg.__version__ and loaded.date.startswith("20")
    assert loaded.settings == {"accuracy": 1e-4, "time_limit": 1e6, "rounds": 3}


def test_files_are_plain_json_and_safe_csv(run, tmp_path):
    run.save(tmp_path / "run.json")
    rows = json.loads((tmp_path / "run.json").read_text(), parse_constant=pytest.fail)
    assert [row["machine"] for row in rows] == [run.machine] * len(run)
    run.save(tmp_path / "run.csv")
    with (tmp_path / "run.csv").open(newline="", encoding="utf-8") as stream:
        assert [row["solver"] for row in csv.DictReader(stream)][3] == "'=1+1"


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_format_1_loads_whole(suffix, tmp_path):
    loaded = Comparison.load(FORMAT_1.with_suffix(suffix))
    for record, stored in zip(loaded, json.loads(FORMAT_1.read_text()), strict=True):
        assert stored.pop("machine") == loaded.machine
        stored["error"] = np.inf if stored["solver"] == "-mine" else stored["error"]
        assert {name: record[name] for name in stored} == stored
    assert "60 x 4" in repr(loaded) and loaded.date is None
    loaded.save(tmp_path / f"again{suffix}")
    assert Comparison.load(tmp_path / f"again{suffix}") == loaded
    new = fastreg.compare(shapes="60x4", l2=0.1, solvers="auto", threads=1, rounds=1)
    (change,) = new.against(loaded)
    assert change["ratio"] == new[0]["seconds"] / loaded[0]["seconds"]


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ({"auto": 1.05}, "same"),
        ({"auto": 1.2}, "unclear"),
        ({"auto": 1.5}, "slower"),
        ({"auto": 0.5}, "faster"),
        ({"auto": 1.5, "margin": 0.5}, "same"),
        ({"auto": 2, "numpy": 2}, "unclear"),  # the machine is slower
        ({"auto": 4, "numpy": 2}, "slower"),
        ({"numpy": 0.3}, "same"),  # NumPy is faster, and fastreg is not slower
        ({"numpy": 3}, "same"),
        ({"auto": 2, "busy": True}, "unclear"),
        ({"auto": 9, "busy": True}, "slower"),
    ],
    ids=str,
)
def test_only_a_clear_slowdown_counts(run, new, verdict):
    changes = with_times(run, **new).against(with_times(run))
    assert {change["solver"]: change["verdict"] for change in changes}["auto"] == verdict
    assert (
        changes.slowed == (verdict == "slower") == repr(changes).startswith("fastreg has clearly")
    )


def test_what_else_differs_is_said(run):
    old, new = with_times(run), with_times(run)
    old.machine, old.versions, new.versions = "an abacus", {"numpy": "1.0"}, {"numpy": "2.0"}
    old += run[2:]
    new[0]["correct"] = False
    text = repr(new.against(old))
    assert all(part in text for part in ("abacus", "numpy was 1.0", "5 of the 7", "now wrong"))
    with pytest.raises(ValueError, match="no problem and solver in common"):
        new.against(FORMAT_1)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "{", "not a saved comparison"),
        ("a.json", '{"a": 1}', "not a saved comparison"),
        ("a.json", "[]", "lacks records"),
        ("a.csv", "x,y\n1,2\n", "lacks the field"),
        ("a.txt", "", "json or .csv"),
        ("a.json", FORMAT_1.read_text().replace('"note"', '"format": 9, "note"'), "later version"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        Comparison.load(tmp_path / name)
