"""The race and its command line. No test depends on who wins."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import problem

import fastreg
from fastreg.__main__ import main
from fastreg._compare import measure


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(measure, "PAUSE", 0)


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
    results = fastreg.compare(*problem(200, 4), solvers=solvers, time_limit=1e6)
    table = pd.DataFrame(results).set_index("solver")
    assert list(table.correct) == [True, True, True, False, None]
    assert table.speedup["numpy.solve"] == 1 and table.passes["gd"] > 1
    assert table.rows_per_second["auto"] == pytest.approx(200 / table.seconds["auto"])
    assert "WRONG" in repr(results) and "no luck" in repr(results) and "BLAS" in repr(results)


@pytest.mark.parametrize("options", [{"l1": 0.05}, {"l2": 0.1, "density": 0.2}])
def test_the_default_line_up_is_right(options):
    results = fastreg.compare(shapes=["60x6"], threads=1, time_limit=1e6, **options)
    assert all(record["correct"] or "sparse" in record["note"] for record in results)
    assert {record["threads"] for record in results} == {1} and results[0]["speedup"] > 0


def test_skips_give_their_reason():
    results = fastreg.compare(
        shapes=[(5, 400_000)], solvers=["numpy.solve", "numpy.qr"], time_limit=1e-4
    )
    assert "memory" in results[0]["note"] and "would take" in results[1]["note"]


def test_command_line(tmp_path, capsys):
    sweep = [
        "--shape",
        "50x3",
        "--shape",
        "80x4",
        "--layout",
        "C",
        "F",
        "--solver",
        "auto",
        "fastreg.baselines:qr",
    ]
    main([*sweep, "--output", str(tmp_path / "a.json"), "--plot", str(tmp_path / "a.png")])
    assert len(json.loads((tmp_path / "a.json").read_text())) == 8 and (tmp_path / "a.png").exists()
    np.savez(tmp_path / "data.npz", **dict(zip("Xy", problem(30, 2), strict=True)))
    main(
        [
            "--data",
            str(tmp_path / "data.npz"),
            "--solver",
            "qr",
            "--output",
            str(tmp_path / "a.csv"),
        ]
    )
    assert (
        list(pd.read_csv(tmp_path / "a.csv").rows) == [30] and "30 x 2" in capsys.readouterr().out
    )
    with pytest.raises(SystemExit):
        main(["--shape", "fifty"])
    assert "5000x20" in capsys.readouterr().err
