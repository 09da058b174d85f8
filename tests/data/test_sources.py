"""A source with a new response behaves as one that was made with it."""

import numpy as np
from helpers import every_format, problem

from fastreg._inputs.rows import as_source


@every_format
def test_a_new_response_and_weights(form):
    X, y = problem(50, 4)
    response = np.sin(y)
    weights = np.linspace(1, 3, 50)
    source, _ = as_source(form(X), y, None)
    before = source.statistics(gram=True)
    after = source.with_response(response[:, None], weights).statistics(gram=True)
    covariance = np.cov(np.column_stack([X, response]).T, aweights=weights, ddof=0)
    np.testing.assert_allclose(after.gram, covariance[:4, :4])
    np.testing.assert_allclose(after.xy, covariance[4:, :4])
    np.testing.assert_array_equal(source.statistics(gram=True).xy, before.xy)
