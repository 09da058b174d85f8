"""The algorithms that can produce an answer, and a plan to run some of them."""

from enum import StrEnum
from typing import NamedTuple


class Route(StrEnum):
    """An algorithm. Its value is how `Fit.route` names it.

    `_api/small` runs the small routes, `_solvers/paths.py` those that serve only paths,
    and `_solvers/dispatch.py` the rest.
    """

    # The compiled core for small dense problems.
    SMALL = "Cholesky in the compiled core"
    SMALL_REFINED = "Cholesky and a step of refinement in the compiled core"
    SMALL_CD = "cyclic coordinate descent in the compiled core"
    SMALL_ACTIVE_SET = "the active-set method in the compiled core"
    SMALL_CG = "conjugate gradients in the compiled core"
    SMALL_FISTA = "accelerated proximal gradient descent (FISTA) in the compiled core"
    SMALL_SVRG = "mini-batches with variance reduction (SVRG) in the compiled core"
    SMALL_NEWTON = "Newton's method in the compiled core"

    # Least squares and ridge, by a factorisation.
    CHOLESKY = "Cholesky on the Gram matrix"
    CHOLESKY_FLOAT32 = "Cholesky on a float32 Gram matrix, refined in float64"
    CHOLESKY_INT16 = "Cholesky on a Gram matrix of 16-bit integers, refined in float64"
    DUAL_CHOLESKY = "Cholesky on the row Gram matrix"
    DUAL_CHOLESKY_FLOAT32 = "Cholesky on a float32 row Gram matrix, refined in float64"
    ELIMINATION = "Cholesky after eliminating the dummies of the largest factor"
    QR = "QR by blocks of rows (TSQR)"
    SVD = "the SVD of the triangle from QR"
    REDUCED_CHOLESKY = "Cholesky or QR after rotating the columns into the row space"
    REDUCED_QR = "QR after rotating the columns into the row space"
    REDUCED_SVD = "the SVD after rotating the columns into the row space"

    # Least squares and ridge, by passes over the data.
    CG = "conjugate gradients until the objective settles"
    ACCURATE_CG = "conjugate gradients until the coefficients settle"
    DUAL_CG = "conjugate gradients on the row Gram matrix"

    # Ridge at many penalties.
    COLUMN_EIGEN = "an eigendecomposition over the columns"
    ROW_EIGEN = "an eigendecomposition of the row Gram matrix"
    REDUCED_EIGEN = "an eigendecomposition after rotating the columns into the row space"
    SHIFTED_CG = "one run of conjugate gradients, shifted to each penalty"

    # An L1 penalty or bounds. One of the first five runs, and calls on the others as it needs.
    FULL_GRAM = "the active-set method on the whole Gram matrix"
    ROUGH_GRAM = "the active-set method on a float32 Gram matrix, corrected in float64"
    WORKING_SET = "a working set of columns, checked by passes over the data"
    COVARIANCE_WORKING_SET = "a working set of columns, checked from its covariances"
    SPARSE_GRAM = "coordinate descent on a sparse Gram matrix, with a penalty in each lane"
    ANDERSON_CD = "coordinate descent with Anderson extrapolation"
    SEMISMOOTH_NEWTON = "semismooth Newton on the dual"
    ACTIVE_SET_QR = "the active-set method on a QR factor"
    SHARED_UNPENALISED = "minimum norm among dependent unpenalised columns"

    # The descent solvers, which run only when asked for.
    FISTA = "accelerated proximal gradient descent (FISTA)"
    FULL_BATCH = "full-batch steps of a given size"
    SVRG = "mini-batches with variance reduction (SVRG)"
    LAZY_SVRG = "variance-reduced mini-batches with lazy updates"
    MINIBATCH = "mini-batch steps of a given size"
    LAZY_MINIBATCH = "given mini-batch steps with lazy updates"
    SHRINKING_MINIBATCH = "given mini-batch steps with a common shrinking factor"
    CYCLIC_CD = "cyclic coordinate descent"

    # Logistic and Poisson regression. `_solvers/glm` runs these.
    NEWTON = "Newton's method with a line search"
    NEWTON_ON_GRAM = "Newton's method on a reused Gram matrix"
    NEWTON_REDUCED = "Newton's method after rotating the columns into the row space"
    NEWTON_TRUNCATED = "Newton's method with truncated conjugate gradients"
    NEWTON_WORKING_SET = "Newton's method on a working set of columns"

    # Many fits in one call. `_api/many` runs these.
    LANES = "Cholesky with a fit in each lane of a vector"
    LANES_ACTIVE_SET = "the compiled core's active-set method on the sums of each fit"
    LANES_PRECISE = "the same in double-double arithmetic, for the fits that needed it"
    EACH_ALONE = "a separate fit from its own rows for each that was left"

    # A path that no one method serves. Each of its fits is planned apart.
    ONE_BY_ONE = "a fit for each penalty"


# `Fit.solver` gives only the family of a route, mostly by the name that would ask for it.
_FAMILIES = {
    "cholesky": "SMALL SMALL_REFINED CHOLESKY CHOLESKY_FLOAT32 DUAL_CHOLESKY DUAL_CHOLESKY_FLOAT32 "
    "CHOLESKY_INT16 REDUCED_CHOLESKY ELIMINATION",
    "qr": "QR REDUCED_QR",
    "svd": "SVD REDUCED_SVD",
    "cg": "SMALL_CG CG ACCURATE_CG DUAL_CG SHIFTED_CG",
    "eigen": "COLUMN_EIGEN ROW_EIGEN REDUCED_EIGEN",
    "cd": "SMALL_CD SMALL_ACTIVE_SET FULL_GRAM ROUGH_GRAM WORKING_SET COVARIANCE_WORKING_SET "
    "SPARSE_GRAM CYCLIC_CD",
    "newton": "SMALL_NEWTON NEWTON_ON_GRAM NEWTON_WORKING_SET NEWTON_REDUCED NEWTON_TRUNCATED",
    "gd": "SMALL_FISTA FISTA FULL_BATCH",
    "sgd": "SMALL_SVRG SVRG LAZY_SVRG MINIBATCH LAZY_MINIBATCH SHRINKING_MINIBATCH",
}
FAMILY = {Route[name]: family for family, names in _FAMILIES.items() for name in names.split()}


def describe(steps: tuple[Route, ...], reason: str) -> str:
    """The text of `Fit.route`."""
    return f"{'; then '.join(steps)}, because {reason}"


class Plan(NamedTuple):
    """What to run. Tests force a route by passing a `Plan` as the solver."""

    routes: tuple[Route, ...]  # the first choice, then what to try if it declines
    reason: str  # why the first choice, as a clause that follows "because"
    gram: bool = False  # whether the first pass forms the Gram matrix, for the route to work on
    max_passes: int | None = None  # after which conjugate gradients give way to the next route
    finish: "Plan | None" = None  # runs after recorded iterations, and gives the coefficients
    instead: "Plan | None" = None  # the fallback of a lasso or a path, which may be several routes
    most_columns: int | None = None  # of a working set, past which it gives way to `instead`


class ValidationPlan(NamedTuple):
    """How cross-validation gets its held-out errors. With neither of these, by plain refits."""

    closed_form: bool  # from the decomposition that solves the path
    shared_moments: bool  # by refits from the moments of each fold, which one pass collects
    side_by_side: bool = False  # whether each thread refits a fold of its own
