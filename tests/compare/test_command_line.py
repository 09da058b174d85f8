"""The command line, and the files that it reads."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import problem
from numpy.testing import assert_array_equal

from fastreg import Comparison
from fastreg.__main__ import main
from fastreg._compare.files import DataFile

X, y = problem(30, 2)
FRAME = pd.DataFrame({'a "b"': X[:, 0], "größe": X[:, 1], "price": y})
PLAIN = FRAME.to_csv(index=False, lineterminator="\n")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])


def run(line):
    """The exit status."""
    try:
        main([*line.split(), "--rounds", "3", "--time-limit", "1e6"])
    except SystemExit as exit:
        return exit.code
    return 0


def write(text, name="data.csv", encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as stream:
        stream.write(text)
    return name


def test_a_sweep_is_saved_and_plotted(tmp_path):
    solvers = "--solver auto fastreg.baselines:qr"
    assert (
        run(f"--shape 50x3 --shape 80x4 --layout C F {solvers} --output a.json --plot a.png") == 0
    )
    assert len(json.loads((tmp_path / "a.json").read_text())) == 8 and (tmp_path / "a.png").exists()


def test_the_tour_ends_with_a_summary_and_can_be_repeated(capsys):
    assert run("--output tour.json") == 0
    first, summary = capsys.readouterr().out.split("Summary")
    assert '"auto" is the solver that fastreg uses by default' in first and "WRONG\n" not in first
    assert all(job in summary for job in ("least squares", "lasso path", "20,000 problems"))
    run("--against tour.json --output again.json")
    assert len(Comparison.load("again.json").against("tour.json")) == len(
        Comparison.load("tour.json")
    )


def test_it_speaks_before_it_loads_the_library():
    code = "import sys, fastreg.__main__; assert not {'numba', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "problem",
    [
        "--data data.csv --target größe",
        "--shape 40x9 --density 0.33 --l2 0.1",
        "--shape 40x3 --targets 2",
    ],
)
@pytest.mark.parametrize(("old_time", "status"), [(1e3, 0), (1e-12, 1)])
def test_against_repeats_a_run_and_fails_if_it_was_quicker(problem, old_time, status, capsys):
    write(PLAIN)
    assert run(f"{problem} --solver auto --output old.csv") == 0
    old = Comparison.load("old.csv")
    old[0]["seconds"] = old_time
    old.save("old.csv")
    assert run("--against old.csv") == status
    out = capsys.readouterr().out
    assert ("has clearly slowed" in out) == status and "different data" not in out


def test_against_refuses_data_of_another_shape_at_once(capsys):
    assert run(f"--data {write(PLAIN)} --solver auto --output old.json") == 0
    write(PLAIN + "1,2,3\n")
    assert run("--against old.json") == 2 and "was 30 x 2" in capsys.readouterr().err


def test_own_solvers_come_from_the_current_folder_and_never_from_a_saved_file(capsys):
    write("import numpy\ndef f(X, y):\n    return numpy.linalg.pinv(X) @ y\n", "mine_of_a_test.py")
    assert run("--shape 30x2 --solver mine_of_a_test:f --output old.json") == 0
    assert Comparison.load("old.json")[0]["correct"]
    assert run("--against old.json") == 2 and "--solver" in capsys.readouterr().err
    assert run("--against old.json --solver mine_of_a_test:f") == 0


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "|").replace("\n", "\r\n"),
        "\ufeff" + PLAIN,
        "\ufeffPrices, 2020\n\n" + PLAIN.replace(",", ";"),
        '\ufeff"Prices, 2020",,\nBy town,,\n,,\n' + PLAIN,  # as a spreadsheet pads a title
        ("Prices, 2020;;\n" + PLAIN.replace(",", ";")).replace("\n", "\r\n"),
        PLAIN + ",,\n",
        FRAME.to_csv(),  # with its index
        FRAME.to_csv(index=False, header=False),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("name", ["data.csv", "it's [1].tsv", "data.txt"])
def test_text_as_people_save_it(text, name):
    assert_array_equal(np.column_stack(DataFile(write(text, name)).read()[:2]), FRAME)


def test_options_for_other_text():
    text = "Titel;Mai;\n" + PLAIN.replace(",", ";").replace(".", ",")
    options = {"decimal_separator": ",", "skip": 1, "encoding": "utf-16"}
    assert_array_equal(DataFile(write(text, encoding="utf-16"), csv=options).read()[0], X)
    write(FRAME.assign(town="Ulm", price=FRAME.price.mask(FRAME.index < 4)).to_csv(index=False))
    assert_array_equal(DataFile("data.csv", ignore=["town"], missing="drop").read()[0], X[4:])


def test_parquet_and_arrays():
    FRAME.set_axis(FRAME.index[::-1].astype(str)).to_parquet("data.parquet")
    np.savez("both.npz", X=X, y=y)
    np.save("X.npy", X)
    np.save("y.npy", y)
    np.save("table.npy", FRAME)
    sp.save_npz("sparse.npz", sp.csc_array(X))
    FRAME.price.to_csv("y.csv")
    files = (
        ["data.parquet"],
        ["both.npz"],
        ["table.npy"],
        ["X.npy", "y.npy"],
        ["sparse.npz", "y.csv"],
    )
    for names in files:
        found, target, _ = DataFile(*names).read()
        assert_array_equal(np.c_[sp.csr_array(found).toarray(), target], FRAME)
    assert run("--data sparse.npz --target y.npy --solver auto") == 0


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PLAIN + "1,two,3\n", "", "Column 'größe' of data.csv has 'two' in row 31"),
        (PLAIN + "1,NA,3\n", "", "Column 'größe' of data.csv has no finite number in row 31"),
        (PLAIN + "1,2\n" + PLAIN[-200:].partition("\n")[2], "", "Line 32 of data.csv has 2 values"),
        ("day,y\n2020-01-01,1\n2020-01-02,2\n", "", "--ignore 'day'"),
        ("a;y\n1,5;2\n2,5;3\n", "", "--decimal"),
        (PLAIN.replace(",", ";").replace(".", ","), "", "--decimal"),
        (PLAIN.replace(",", ";").replace(".", ","), "--target price", "--decimal"),
        (FRAME.to_csv(sep="\t", index_label=False), "", "Line 1 of data.csv"),  # as R writes it
        ("Title,May,\n" + PLAIN, "--target price", "--skip"),
        (PLAIN, "--target cost", "no column 'cost'"),
        ("", "", "needs a column"),
        (PLAIN, "--data none.csv", "no file none.csv"),
        (PLAIN, "--output run.txt", ".json or .csv"),
        (PLAIN, "--output nowhere/run.json", "no folder"),
        (PLAIN, "--shape 9x2", "both X and y"),
        (PLAIN, "--solver json:nothing", "nothing"),
    ],
    ids=range(16),
)
def test_what_cannot_be_read_is_named(text, options, message, capsys):
    assert run(f"--data {write(text)} {options}") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["data.npy", "data.npz", "data.parquet"])
def test_a_file_of_the_wrong_kind_is_never_unpickled(name, capsys):
    assert run(f"--data {write(PLAIN, name)}") == 2
    error = capsys.readouterr().err
    assert name in error and "pickle" not in error and "unsafe" not in error
