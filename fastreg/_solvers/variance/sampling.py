"""The covariance of the estimates, in coordinates that keep its digits.

Let z be a row of X less the centre, and whitened so that the mean of `outer(z, z)` is the identity,
followed by a one for the intercept. The model is `z @ theta`, and `scatter` is the covariance of
theta. In the caller's own coordinates, a prediction's variance is a difference of huge terms if X
lies far from zero or is ill-conditioned.
"""

from typing import NamedTuple

import numpy as np

from fastreg._data.matrix import Matrix
from fastreg._planning.costs import CACHED_VALUES
from fastreg._planning.tolerances import QUICKLY_REFINABLE_ERROR, TEN_DIGITS, TINY, TRUSTED_ERROR
from fastreg._runtime.threads import slices
from fastreg._solvers.direct.factor import factorise
from fastreg._types import Array, dot


class Sampling(NamedTuple):
    """Pickled summaries hold these fields by name.

    A *form* is a row of numbers that multiply the intercept and then each coefficient.
    """

    centre: Array
    scatter: Array | float  # a number stands for that multiple of the identity
    whitening: Array | None = None  # its rows give z; None leaves the columns as they are
    intercept: bool = True
    null: Array | None = None  # coefficients that change no fitted value
    null_noise: Array | None = None  # what rounding leaves of `null @ (x - centre)`
    lone: Array | None = None  # the z of each row of leverage one, over the root of `z @ z`
    lone_share: float = 0.0  # of a variance, up to which their part in it is only rounding
    least_variance: float = 0.0  # of an item of theta; sums that cancel leave this much by rounding

    @staticmethod
    def of_covariance(covariance: Array, p: int, intercept: bool) -> "Sampling":
        """From that of any intercept and the p coefficients, which is all that format 1 stored."""
        size = max(p, 1)  # an X of no columns is given one of zeros
        places = np.r_[[size] * intercept, :p].astype(int)
        scatter = np.zeros((size + 1, size + 1))
        scatter[np.ix_(places, places)] = np.nan_to_num(covariance)
        unknown = np.isnan(covariance.diagonal())
        lone = np.eye(size + 1)[places[unknown]] if unknown.any() else None
        return Sampling(np.zeros(size), scatter, intercept=intercept, lone=lone)

    def _coordinates(self, forms: Array) -> Array:
        slopes = forms[:, 1:] - np.outer(forms[:, 0], self.centre)
        whitened = slopes if self.whitening is None else slopes @ self.whitening.T
        return np.column_stack([whitened, forms[:, 0] * self.intercept])

    def _covariance_of(self, coordinates: Array) -> Array:
        if np.ndim(self.scatter) == 0:
            return np.asarray(self.scatter * (coordinates @ coordinates.T))
        return np.asarray(coordinates @ self.scatter @ coordinates.T)

    def _rests_on_a_lone_row(self, coordinates: Array) -> Array:
        """Such a row has no residual, so it tells nothing of the variance that it causes."""
        if self.lone is None:
            return np.zeros(len(coordinates), bool)
        unseen = np.square(coordinates @ self.lone.T).sum(axis=1)
        return np.asarray(unseen > self.lone_share * np.square(coordinates).sum(axis=1))

    def _has_cancelled(self, variances: Array, coordinates: Array) -> Array:
        """As for the dummy of a whole cluster, whose residuals must sum to zero."""
        lengths = np.einsum("ij,ij->i", coordinates, coordinates)
        return np.asarray(np.abs(variances) < self.least_variance * lengths)

    def covariance(self) -> Array:
        """Of the intercept and each coefficient. It is NaN for those that have no robust error."""
        assert self.whitening is not None
        coordinates = np.zeros((len(self.centre) + 1, len(self.whitening) + 1))
        coordinates[0] = np.append(-self.whitening @ self.centre, self.intercept)
        coordinates[1:, :-1] = self.whitening.T
        covariance = self._covariance_of(coordinates)
        undefined = self._rests_on_a_lone_row(coordinates)
        if self.least_variance:
            undefined |= self._has_cancelled(covariance.diagonal(), coordinates)
        covariance[undefined] = covariance[:, undefined] = np.nan
        return covariance

    def covariance_of_slopes(self) -> Array:
        """That of theta without its last item."""
        assert self.whitening is not None
        if np.ndim(self.scatter) == 0:
            return np.asarray(self.scatter * np.eye(len(self.whitening)))
        return np.asarray(self.scatter)[:-1, :-1]

    def variances(self, X: Matrix) -> Array:
        """Of the fitted value at each row. It is NaN where the data do not determine that."""
        X = X.for_taking_rows()
        out = np.empty(X.n)
        for rows in slices(0, X.n, max(4 * CACHED_VALUES // (X.p + 1), X.p)):
            part = X.take_rows(rows)
            z = np.column_stack([self._whitened(part), np.full(part.n, float(self.intercept))])
            out[rows] = np.einsum("ij,ij->i", np.dot(z, self.scatter), z)
            is_unknown = self._rests_on_a_lone_row(z) | self._has_cancelled(out[rows], z)
            out[rows][is_unknown | self._leaves_the_data(part)] = np.nan
        return out

    def _whitened(self, X: Matrix) -> Array:
        if self.whitening is None:
            return np.asarray(X.to_array() - self.centre)
        return (
            X.matmul(self.whitening, self.centre).T if len(self.whitening) else np.empty((X.n, 0))
        )

    def _leaves_the_data(self, X: Matrix) -> Array:
        """Whether each row breaks a dependence that all the fitted rows obey."""
        if self.null is None or self.null_noise is None or X.p == 0:
            return np.zeros(X.n, bool)
        return np.asarray(
            (self.null_noise < np.abs(X.matmul(self.null, self.centre)).T).any(axis=1)
        )

    def are_estimable(self, forms: Array) -> Array:
        """Whether each has the same value at all the coefficients that fit equally well."""
        if self.null is None or self.null_noise is None:
            return np.ones(len(forms), bool)
        slopes = forms[:, 1:] - np.outer(forms[:, 0], self.centre)
        rounding = TRUSTED_ERROR * np.abs(slopes) @ np.abs(self.null).T
        rounding += np.outer(np.abs(forms[:, 0]), self.null_noise)
        return np.asarray((np.abs(slopes @ self.null.T) <= rounding).all(axis=1))

    def wald(self, forms: Array, excess: Array) -> tuple[float, int]:
        """The F statistic that the forms exceed their true values by chance alone; and their rank.

        With C the covariance of the forms, it is `excess @ inverse(C) @ excess / rank`.
        """
        coordinates = self._coordinates(forms)
        if self.whitening is None:  # the units of the columns must not pass for a dependence
            sd = np.sqrt(np.abs(np.diagonal(self.scatter))) + TINY
            in_units = self._replace(scatter=self.scatter / sd / sd[:, None])
            return in_units.wald_along(coordinates * sd, excess)
        return self.wald_along(coordinates, excess)

    def wald_along(self, coordinates: Array, excess: Array) -> tuple[float, int]:
        """The same for forms of theta. They are made orthonormal, so that C is not formed."""
        sizes = np.linalg.norm(coordinates, axis=1) + TINY
        U, singular, directions = np.linalg.svd(coordinates / sizes[:, None], full_matrices=False)
        rank = int(np.count_nonzero(singular > TEN_DIGITS / 1000 * singular[0]))
        along = (excess / sizes) @ U[:, :rank] / singular[:rank]
        if self._rests_on_a_lone_row(directions[:rank]).any():
            return np.nan, rank
        return f_statistic(along, self._covariance_of(directions[:rank]), self.least_variance), rank


def f_statistic(excess: Array, covariance: Array, least_variance: float) -> float:
    """It is NaN unless every combination has a variance. Few clusters leave some without."""
    size = len(excess)
    if size == 0 or not (covariance.diagonal() > least_variance).all():
        return np.nan
    factor = factorise(np.ascontiguousarray(covariance), np.zeros(size), np.ones(size, bool))
    if factor is None or factor.error > QUICKLY_REFINABLE_ERROR:
        return np.nan
    return dot(factor.solve(excess[None])[0], excess) / size
