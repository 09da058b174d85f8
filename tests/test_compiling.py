"""What users are told about compiling."""

import io
import sys

import numba
import pytest

import fastreg
from fastreg import _precompile
from fastreg._kernels.jit import notice


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "patience", "times"), [(Terminal, 0, 1), (Terminal, 1e6, 0), (io.StringIO, 0, 0)]
)
def test_a_long_wait_is_explained_once_on_a_terminal(stream, patience, times, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(notice, "PATIENCE", patience)
    watcher = notice.CompileNotice()
    for _ in range(2):
        with watcher.watching():
            numba.njit(lambda x: x + 1)(1)
    assert sys.stderr.getvalue().count("compiling") == times


def test_precompile_runs_each_call_under_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(_precompile, "SHAPES", _precompile.SHAPES[:1])
    monkeypatch.setattr(_precompile, "SPARSE_SHAPES", [(300, 400)])
    fastreg.precompile()
    assert "compiling" in capsys.readouterr().err
    fastreg.precompile(progress=False)
    assert capsys.readouterr() == ("", "")
