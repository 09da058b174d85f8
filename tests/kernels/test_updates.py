"""The kernels against their equations. `data/test_matrix_contract.py` runs those that read X."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import problem

from fastreg._data.dense import Dense
from fastreg._data.evaluation import Point
from fastreg._data.sparse import Sparse
from fastreg._kernels import full_batch, minibatch
from fastreg._kernels.penalty import Penalty, penalty_value

NONE = np.empty(0)


def penalty(p, l1, l2, bound=np.inf):
    return Penalty(l1, l2, np.ones(p), np.ones(p), np.full(p, -bound), np.full(p, bound))


def test_the_value_of_a_penalty():
    assert penalty_value(penalty(2, 0.5, 0.25), np.array([2.0, -4.0])) == 0.5 * 6 + 0.25 * 20


def test_a_proximal_step():
    coef = np.array([1.0, -1.0, 0.01, 3.0])
    correlation = np.array([0.5, 0.2, -0.1, 9.0])
    points = np.tile([*coef, 0.0], (3, 1))
    evaluations = np.tile([*correlation, 0.3, 1.0], (3, 1))
    pace = np.array([(0.1, 0.0)], full_batch.PACE)[0]
    descent = full_batch.Descent(points, evaluations, np.ones(5), pace, False, False)
    full_batch.propose(descent, penalty(4, 0.4, 0.5, bound=2.0))
    moved = coef - 0.1 * (2 * 0.5 * coef - 2 * correlation)
    want = np.clip(np.sign(moved) * np.maximum(np.abs(moved) - 0.1 * 0.4, 0), -2, 2)
    assert want[2] == 0 and want[3] == 2
    np.testing.assert_allclose(points[full_batch.TRIAL], [*want, 2 * 0.1 * 0.3])


@pytest.mark.parametrize(
    ("kernel", "l1"),
    [(minibatch.lazy_epoch, 0.0), (minibatch.lazy_epoch, 0.05), (minibatch.shrinking_epoch, 0.0)],
)
def test_the_sparse_epochs_take_the_plain_steps(kernel, l1):
    X, y = problem(60, 40, density=0.05)
    storage = Sparse(sp.csr_array(X)).by_row(np.zeros(40)).storage
    visits = minibatch.Visits(storage, NONE, y, NONE, np.arange(60), 2, 2)
    steps = minibatch.Steps(np.full(41, 0.02), np.zeros(41), np.zeros(41))
    want = np.linspace(-0.1, 0.1, 41)
    got = want.copy()
    minibatch.epoch(visits, steps, penalty(40, l1, 0.3), want)
    kernel(visits, steps, penalty(40, l1, 0.3), got)
    np.testing.assert_allclose(got, want, atol=1e-13)


def test_the_precise_gradient_keeps_a_residual_that_float64_loses():
    X, _ = problem(9, 3)
    coef = np.array([1e8, -3e8, 2e8]) / 7
    y = X @ coef
    exact = np.vectorize(Fraction, otypes=[object])
    residual = exact(y) - exact(X) @ exact(coef)
    got = Dense(X).evaluate_precisely(y, NONE, np.zeros(3), Point.of(coef, 0.0)).rounded()
    np.testing.assert_allclose(got.correlation, (residual @ exact(X)).astype(float), 1e-12)
