"""The harness's arithmetic, on made-up times."""

import numpy as np
import pytest
from scipy.stats import quantile_test

from fastreg._compare.timing import DRIFT, Estimate, take_turns, turn


@pytest.mark.parametrize("count", [6, 8, 9, 12, 21, 50])
def test_the_interval_is_that_of_the_sign_test(count):
    samples = np.random.default_rng(count).lognormal(size=count)
    low, high = quantile_test(samples).confidence_interval(0.95)
    want = np.median(samples), low / (1 + DRIFT), high * (1 + DRIFT)
    assert Estimate.of(samples) == pytest.approx(want)


def test_a_slow_spell_leaves_the_ratio_alone():
    spell = np.array([1, 1, 5, 9, 1])
    assert Estimate.of_ratio(3 * spell, spell[:4]).margin == pytest.approx(DRIFT)


def test_contestants_take_turns_and_a_slow_one_sits_out():
    order = []
    turns = [lambda: order.append("a") or 0.1, lambda: order.append("b") or 5]
    assert take_turns(turns, rounds=5, budget=2) == [[0.1] * 5, [5] * 3]
    assert "".join(order) == "abababaa"


def test_each_call_gets_new_arguments():
    seen = []
    assert len(turn(seen.append, 0, lambda: ("fresh",))) == 1 and seen == ["fresh"]
