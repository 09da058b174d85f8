"""Run the code in the README, the docs and the docstrings.

As a script, this redraws the tutorial's pictures: python tests/test_docs.py
"""

import doctest
import inspect
import re
from contextlib import chdir
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastreg
from fastreg._compare.contestants import KNOWN
from fastreg._compare.records import FIELDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run(page, folder):
    names = {}
    with chdir(folder):
        for block in blocks(page):
            exec(compile(block, page.name, "exec"), names)
    plt.close("all")
    return names


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_runs(page, tmp_path):
    assert "fastreg" in run(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_and_the_guide_leave_nothing_out():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    public = [*fastreg.__all__, *(f"estimators.{name}" for name in fastreg.estimators.__all__)]
    assert [name for name in public if f":: fastreg.{name}\n" not in reference] == []
    guide = (ROOT / "docs" / "comparing.md").read_text("utf-8")
    assert [name for name in (*FIELDS, *KNOWN) if f"`{name}`" not in guide] == []


def test_docstrings():
    assert all(getattr(fastreg, name).__doc__ for name in fastreg.__all__)
    for name in ("fit", "fit_many", "rolling", "Moments", "thread_limit"):
        failed, tried = doctest.testmod(inspect.getmodule(getattr(fastreg, name)))
        assert tried and not failed


if __name__ == "__main__":
    run(ROOT / "docs" / "tutorial.md", ROOT / "docs" / "images")
