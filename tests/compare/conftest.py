import pytest

from fastreg._compare import machine, race, timing


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(race, "TURN_SECONDS", 0)
    monkeypatch.setattr(timing, "LONGEST_SPIN", 0)
    monkeypatch.setattr(machine, "PROBE_SECONDS", 0)
