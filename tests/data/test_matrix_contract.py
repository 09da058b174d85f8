"""Each operation of `Matrix`, on each kind of matrix, against plain NumPy."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

from fastreg._data.dense import Dense
from fastreg._data.evaluation import Evaluation, Point
from fastreg._data.mixed import Mixed
from fastreg._data.sparse import Sparse
from fastreg._kernels import coordinate, gradient, minibatch
from fastreg._kernels.penalty import Penalty

N, P = 37, 11
rng = np.random.default_rng(0)
A = rng.integers(1, 9, (N, P)) * (rng.random((N, P)) < 0.5) * 1.0  # exact in every dtype
SPANS = [slice(0, 2), slice(5, 9)]  # of dummies, which some rows lack
CODES = np.array([rng.choice([-1, *range(s.start, s.stop)], N) for s in SPANS], np.int32)
for span, codes in zip(SPANS, CODES, strict=True):
    A[:, span] = codes[:, None] == np.arange(P)[span]
NUMERIC = np.array([2, 3, 4, 9, 10])
Y = rng.standard_normal((N, 2))
y = Y[:, 0].copy()
CENTRE = rng.standard_normal(P)
CENTRED = A - CENTRE
COEF = rng.standard_normal((3, P))
SCALE = rng.uniform(1, 2, P)
NO_PENALTY = Penalty(0.0, 0.0, np.ones(P), np.ones(P), np.full(P, -np.inf), np.full(P, np.inf))
KINDS = {
    "rows": lambda A: Dense(A.copy()),
    "columns": lambda A: Dense(np.asfortranarray(A)),
    "float32": lambda A: Dense(A.astype(np.float32)),
    "padded": lambda A: Dense(np.hstack([A, A])[:, :P]),
    "csr": lambda A: Sparse(sp.csr_array(A)),
    "csc": lambda A: Sparse(sp.csc_array(A)),
    "categories": lambda A: Mixed(Dense(A[:, NUMERIC]), NUMERIC, CODES, SPANS, P),
}
assert_close = partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-11)


@pytest.fixture(params=KINDS)
def X(request):
    matrix = KINDS[request.param](A)
    yield matrix
    np.testing.assert_array_equal(matrix.to_array(), A)  # no operation changes it


@pytest.fixture(params=[np.empty(0), rng.uniform(0.5, 2, N)], ids=["unweighted", "weighted"])
def weights(request):
    return request.param


def filled(weights):
    return weights if len(weights) else np.ones(N)


def assert_sums(evaluation, residual, weights):
    weighted = filled(weights) * residual
    assert_close(evaluation.correlation, weighted @ CENTRED)
    assert_close([evaluation.mean_residual, evaluation.loss], [weighted.sum(), weighted @ residual])


def test_shape_and_costs(X):
    assert (X.n, X.p) == A.shape and np.count_nonzero(A) <= X.stored <= A.size
    assert min(X.pass_seconds, X.gram_seconds, X.row_gram_seconds) > 0


def test_statistics(X, weights):
    both = np.hstack([A, Y])
    covariance = np.cov(both.T, aweights=filled(weights), ddof=0)
    statistics = X.statistics(Dense(Y), weights, gram=True)
    assert_close(statistics.weight, filled(weights).sum())
    assert_close(statistics.mean, np.average(both, axis=0, weights=filled(weights)))
    assert_close(statistics.variance, covariance.diagonal())
    assert_close(statistics.xy, covariance[P:, :P])
    assert_close(statistics.gram, covariance[:P, :P])
    assert_close(X.near_means(statistics).matmul(COEF, CENTRE), COEF @ CENTRED.T)


@pytest.mark.parametrize("count", [1, 2])
def test_products(X, count):
    vectors = Y.T[:count].copy()
    assert_close(X.matmul(COEF[:count], CENTRE), COEF[:count] @ CENTRED.T)
    assert_close(X.rmatmul(vectors, CENTRE), vectors @ CENTRED)


@pytest.mark.parametrize("groups", [(0, 5), (2, 4)])
def test_sums_by_group(X, weights, groups):
    codes = np.array([np.arange(N) % 3, 3 + np.arange(N) // 20], np.int32)
    members = (codes[:, None] == np.arange(*groups)[:, None]).sum(axis=0)
    want = members * filled(weights) @ np.column_stack([CENTRED, np.ones(N)])
    assert_close(X.group_sums(codes, groups, weights, CENTRE), want)


def test_quadratic_forms(X):
    square = COEF.T @ COEF
    assert_close(X.quadratic_forms(square, CENTRE), np.diag(CENTRED @ square @ CENTRED.T))


def test_the_fused_gradient(X, weights):
    point = Point.of(COEF[0], 0.7)
    residual = y - 0.7 - CENTRED @ COEF[0]
    assert_sums(X.evaluate(y, weights, CENTRE, point), residual, weights)
    packed = gradient.evaluation(X.fused_operand(y, weights, CENTRE), (0, N), point.packed)
    assert_sums(Evaluation.from_kernel(packed), residual, weights)
    precise = X.evaluate_precisely(y, weights, CENTRE, point).rounded()
    assert_sums(precise, y - 0.7 - A @ COEF[0], weights)


def test_products_of_rows(X):
    row_gram = CENTRED * SCALE @ CENTRED.T
    assert_close(X.row_norms(CENTRE, SCALE), row_gram.diagonal())
    assert_close(np.tril(X.row_gram(CENTRE, SCALE)[:N, :N]), np.tril(row_gram))
    balanced = y - y.mean()
    product = X.row_gram_operator(CENTRE, SCALE)(balanced)
    assert_close(np.diff(product), np.diff(row_gram @ balanced))
    assert_close(X.row_gram_operator(np.zeros(P), SCALE)(y), A * SCALE @ A.T @ y)


def test_products_of_columns(X, weights):
    gram = CENTRED.T * filled(weights) @ CENTRED
    assert_close(X.gram_operator(CENTRE, weights)(COEF[0]), gram @ COEF[0])
    columns = np.array([7, 2, 5])
    mean = np.average(CENTRED, axis=0, weights=filled(weights))
    assert_close(X.gram_rows(columns, weights, CENTRE, mean), gram[columns])
    store = X.column_store()
    store.extend(columns[:1], 1)
    store.extend(columns, 2)
    assert_close(store.matrix.to_array(), A[:, columns])
    products = store.products(slice(1, 3), CENTRE[columns], weights)
    assert_close(products, gram[np.ix_(columns[1:], columns)])


def test_parts_and_copies(X):
    chosen = np.array([9, 0, 4])
    assert_close(X.take_rows(chosen).to_array(), A[chosen])
    assert_close(X.for_taking_rows().take_rows(slice(5, 20)).to_array(), A[5:20])
    assert_close(X.take_columns(chosen).to_array(), A[:, chosen])
    assert_close(X.divided_by(4.0).to_array(), A / 4)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_finding_a_bad_value(kind):
    spoiled = A.copy()
    spoiled[20, 3] = np.inf
    assert kind(A).first_non_finite() is None
    assert kind(spoiled).first_non_finite() == (20, 3)


def test_an_epoch_on_its_rows(X):
    """`coef += 2 * step * mean(r * x)` for each batch, and the offset likewise."""
    order = np.random.default_rng(1).permutation(N)
    with_ones = np.column_stack([CENTRED, np.ones(N)])
    want = np.zeros(P + 1)
    for start in range(0, N, 5):
        batch = order[start : start + 5]
        want += 2e-3 * (y[batch] - with_ones[batch] @ want) @ with_ones[batch] / len(batch)
    visits = minibatch.Visits(*X.by_row(CENTRE), y, np.empty(0), order, 5, 2)
    steps = minibatch.Steps(np.full(P + 1, 1e-3), np.zeros(P + 1), np.zeros(P + 1))
    point = np.zeros(P + 1)
    minibatch.epoch(visits, steps, NO_PENALTY, point)
    assert_close(point, want)


def test_a_sweep_of_its_columns(X):
    """`coef[j] = soft_threshold(mean(r * x), l1 / 2) / (mean(x**2) + l2)`, from zero."""
    mean = A.mean(axis=0)
    residual = y - y.mean()
    want = np.zeros(P)
    for j, x in enumerate((A - mean).T):
        correlation = x @ residual / N
        want[j] = np.sign(correlation) * max(abs(correlation) - 0.15, 0) / (x.var() + 0.2)
        residual = residual - want[j] * x
    assert 0 < np.count_nonzero(want) < P
    storage, leftover = X.by_column(mean, np.empty(0))
    columns = coordinate.Columns(
        storage, leftover if len(leftover) else np.zeros(P), A.var(axis=0), 1 / N
    )
    state = coordinate.SweepState(np.zeros(P), y - y.mean(), np.zeros(1))
    coordinate.sweep(columns, NO_PENALTY.at(0.3, 0.2), np.arange(P), state, np.ones(P))
    assert_close(state.coef, want)
