"""Every choice of route, as pure functions of a `Profile` and a `Task`.

For one fit under ``solver="auto"``, the first line that applies decides:

    small and dense, by `may_be_small` and `small_route`        a SMALL route, if it proves sound
    an L1 penalty or bounds
        the Gram matrix is given                                FULL_GRAM
        dense and tall, with 128 columns                        ROUGH_GRAM, or a working set first
        the Gram matrix costs less than passes                  FULL_GRAM
        sparse, with many short rows                            COVARIANCE_WORKING_SET
        otherwise                                               WORKING_SET
    history or tol=0                                            CG; after a history, as below
    sparse dummies, whose largest factor is cheap to eliminate  ELIMINATION and conjugate gradients
    a direct solve cannot fit in memory                         conjugate gradients alone
    sparse or chunked, and it would cost over 100 passes        conjugate gradients, then as below
    wide                                                        DUAL_CHOLESKY, then a reduction
    otherwise                                                   CHOLESKY, then QR

"Then" is a fallback: a route declines if it cannot prove its answer accurate. `_cg_routes` and
`_cholesky_routes` pick the variants of those two.

`plan_path` and `plan_validation` build on this, and `plan_many` stands apart. The last functions of
the file are asked again and again as a working set grows.
"""

import math

from fastreg._errors import UnsuitableSolverError
from fastreg._planning import costs, tolerances
from fastreg._planning.profile import Profile, Task, WorkingSetProfile
from fastreg._planning.routes import Plan, Route, ValidationPlan
from fastreg._planning.solver_settings import (
    TEXTBOOK_BATCH,
    CoordinateDescent,
    GradientDescent,
    MiniBatch,
    SolverObject,
)

ASKED_FOR = "that solver was asked for"
DEAR_GRAM = "the whole Gram matrix would cost more than its passes"
DISJOINT = "many columns share no row"
NEVER = 1 << 62  # a count of iterations


# Small dense problems. These are asked first, because a `Profile` would take longer than their fit.

SMALL_AND_DENSE = "the problem is small and dense"
_SMALL_DESCENT = {
    "cg": Route.SMALL_CG,
    "gd": Route.SMALL_FISTA,
    GradientDescent(): Route.SMALL_FISTA,
    "sgd": Route.SMALL_SVRG,
    MiniBatch(): Route.SMALL_SVRG,
}
_BY_ACTIVE_SET = "auto", "cd", CoordinateDescent()
_SMALL = Route.SMALL  # a member of an enumeration is slow to look up


def may_be_small(n: int, p: int) -> bool:
    return 0 < n * p * (p + 20) <= costs.SMALL_WORK


def small_route(n: int, p: int, solver: object, smooth: bool) -> Route | None:
    """The route of the compiled core for one fit of a shape that `may_be_small`, if it has one."""
    if type(solver) is not str and not isinstance(solver, SolverObject):
        return None
    if smooth and solver in ("auto", "cholesky"):
        return _SMALL if p < n else None
    if solver in _BY_ACTIVE_SET:
        if p <= costs.SMALL_SWEEP_COLUMNS:
            return Route.SMALL_CD  # which gives way to the active-set method
        return Route.SMALL_ACTIVE_SET if _has_small_gram(n, p, costs.WORKING_SET_ROUNDS) else None
    route = _SMALL_DESCENT.get(solver)
    if p >= n or p > costs.FEW_COLUMNS or (route is Route.SMALL_CG and not smooth):
        return None
    return None if route is Route.SMALL_SVRG and n * p > costs.SMALL_EPOCH_VALUES else route


def is_small_family(n: int, p: int, solver: object) -> bool:
    """Whether a Gram matrix at each of Newton's steps beats the general route's reuse of one."""
    is_cheap = p <= costs.FEW_COLUMNS and n * (p + 5) <= costs.SMALL_FAMILY_VALUES
    return is_cheap and type(solver) is str and solver == "auto"


def is_small_path(n: int, p: int, solver: object, n_folds: int) -> bool:
    """Whether the compiled core takes a lasso path, and as many training sets."""
    is_plain = isinstance(solver, str | SolverObject) and solver in _BY_ACTIVE_SET
    quick_folds = n_folds * (costs.dense_gram(n, p) + costs.PYTHON_STEP) < costs.SMALL_FOLDS
    return is_plain and quick_folds and _has_small_gram(n, p, costs.PASSES_OF_A_PATH / 2)


def _has_small_gram(n: int, p: int, rounds: float) -> bool:
    """Whether the whole Gram matrix beats a working set that would take this many rounds."""
    quick = costs.dense_gram(n, p) < costs.WORKING_SET_ROUND * rounds
    return p < costs.MOST_COLUMNS_OF_A_WIDE_GRAM if quick else p < min(costs.ROUGH_GRAM_FROM, 2 * n)


# Many fits in one call.


def plan_many(p: int, rows: float, smooth: bool) -> Plan:
    """For fits of about so many rows. Each route takes the fits that the one before left."""
    if p > costs.MOST_COLUMNS_IN_LANES and rows < costs.ROWS_PER_COLUMN_IN_LANES * p:
        return Plan((Route.EACH_ALONE,), "each has too many columns to gain from a batch")
    first = Route.LANES if smooth else Route.LANES_ACTIVE_SET
    return Plan((first, Route.LANES_PRECISE, Route.EACH_ALONE), "there are many small fits")


# One fit.


def plan_fit(data: Profile, task: Task) -> Plan:
    """The plan for one fit, or an `UnsuitableSolverError` if the solver asked for cannot do it."""
    solver = task.solver
    if isinstance(solver, Plan):
        return solver
    if isinstance(solver, GradientDescent):
        route = Route.FULL_BATCH if solver.step else Route.FISTA
        return Plan((route,), ASKED_FOR, _iterates_on_gram(data, _iterations(data, task)))
    if isinstance(solver, MiniBatch):
        on_gram = data.gram_given and _iterates_on_gram(data, 1)
        return Plan((_minibatch_route(data, task, solver),), ASKED_FOR, on_gram)
    if isinstance(solver, CoordinateDescent):
        return _plan_lasso(data, task) if solver.working_set else _plan_cyclic(data, task)
    if solver != "auto":
        return _plan_named(data, task, solver)
    if not task.smooth:
        return _plan_lasso(data, task)
    if task.needs_iterations:
        finish = None if task.tol == 0 else _plan_smooth(data, task._replace(max_iter=None))
        on_gram = _iterates_on_gram(data, _iterations(data, task))
        return Plan((Route.CG,), "history and tol=0 need iterations", on_gram, finish=finish)
    return _plan_smooth(data, task)


def _plan_smooth(data: Profile, task: Task) -> Plan:
    direct = _cholesky_routes(data, task)
    if data.has_rows:
        reduces = _reduces(data)
        direct += (Route.REDUCED_CHOLESKY,) * reduces + (Route.QR,) * (not (reduces and task.l2))
    passes = costs.direct_passes(data)
    if _eliminates_codes(data, passes):
        return Plan((Route.ELIMINATION, *direct), DISJOINT)
    if passes > costs.CG_PASSES and (plan := _plan_elimination(data, task, passes, direct)):
        return plan
    if passes == math.inf:
        return Plan(_cg_routes(data, task), "a direct solve would not fit in memory")
    if passes > costs.CG_PASSES:
        # Giving up at the cost of the direct solve at most doubles the time.
        reason = f"a direct solve would cost about {passes:,.0f} passes"
        return Plan((_cg_routes(data, task)[0], *direct), reason, max_passes=int(passes))
    if data.gram_given:
        return Plan(direct, "the Gram matrix is at hand", gram=True)
    if data.wide:
        return Plan(direct, "there are more columns than rows")
    return Plan(direct, "the Gram matrix is cheap to form")


def _eliminates_codes(data: Profile, direct_passes: float) -> bool:
    """For category columns, elimination can beat even a Cholesky solve that counts as cheap."""
    if not data.coded or data.wide or data.gram_given or direct_passes > costs.CG_PASSES:
        return False
    seconds = costs.elimination_passes(data) * data.pass_seconds
    return seconds < data.gram_seconds + costs.cholesky(data.p)


def _plan_elimination(
    data: Profile, task: Task, direct_passes: float, direct: tuple[Route, ...]
) -> Plan | None:
    """For dummies, if eliminating one factor's costs less than a direct solve on them all."""
    passes = math.inf if data.wide else costs.elimination_passes(data)
    if passes >= direct_passes:
        return None
    cg = _cg_routes(data, task)[0]
    rest = () if direct_passes == math.inf else direct
    steps = passes
    if cg is Route.ACCURATE_CG and has_sparse_gram(data):
        set_up = costs.SPARSE_GRAM_OF_CODES * data.coded
        steps = (passes - set_up) / costs.STEP_ON_SPARSE_GRAM
    if steps < (costs.CG_PASSES / 2 if task.l2 else costs.UNSCALED_CG_PASSES) * data.k:
        most = int(direct_passes) if rest else None
        return Plan((Route.ELIMINATION, cg, *rest), DISJOINT, max_passes=most)
    reason = f"a direct solve would cost about {passes:,.0f} passes"
    return Plan((cg, Route.ELIMINATION, *(rest or (cg,))), reason, max_passes=int(steps))


def _cg_routes(data: Profile, task: Task) -> tuple[Route, ...]:
    primal = Route.ACCURATE_CG if task.tol is None else Route.CG
    if not (data.wide and task.l2 and task.unpenalised <= costs.MOST_EXTRA_SOLVES):
        return (primal,)
    # A caller's `max_iter` is spent on one method only.
    return (Route.DUAL_CG, primal) if task.max_iter is None else (Route.DUAL_CG,)


def _cholesky_routes(data: Profile, task: Task) -> tuple[Route, ...]:
    """Cholesky on the smaller side of X."""
    float32 = not data.sparse and not data.gram_given
    if data.wide and not data.gram_given:
        float32 = float32 and data.n >= costs.FLOAT32_GRAM_FROM * data.k
        nearly_square = costs.PRIMAL_FALLBACK_WIDTH * data.n + costs.PRIMAL_FALLBACK_SPARE
        routes = (Route.DUAL_CHOLESKY_FLOAT32,) * float32 + (Route.DUAL_CHOLESKY,)
        return routes + (Route.CHOLESKY,) * (task.l2 and data.p <= nearly_square)
    # Refinement reads X again, and `standardize` needs exact variances before the first solve.
    if not (float32 and data.in_memory) or task.standardize:
        return (Route.CHOLESKY,)
    if costs.INT16_GRAM_FROM * data.k <= data.p <= data.n / costs.INT16_ROWS_PER_COLUMN:
        return Route.CHOLESKY_INT16, Route.CHOLESKY
    fewest = costs.SAMPLED_FLOAT32_FROM if sample_stride(data) else costs.FLOAT32_GRAM_FROM
    return (Route.CHOLESKY_FLOAT32,) * (data.p >= fewest * data.k) + (Route.CHOLESKY,)


def sample_stride(data: Profile) -> int:
    """Every how many rows tell cheaply if a rough Gram matrix would serve; or else zero."""
    stride = data.n // (costs.SAMPLE_ROWS_PER_COLUMN * data.p)
    return (
        stride
        if stride >= costs.LEAST_SAMPLE_STRIDE and data.gram_seconds > costs.WORTH_A_SAMPLE
        else 0
    )


def _reduces(data: Profile) -> bool:
    """Rotating the columns rounds them, which refinement cannot undo, so few go without it."""
    return data.wide and data.p >= costs.REDUCE_COLUMNS_FROM


def most_heavy_columns(data: Profile) -> int:
    """How many to set apart from a row Gram matrix, which must keep its rank without them."""
    return min((data.p - data.n) // 2, data.n)


def _orthogonal_route(data: Profile, task: Task, svd: bool) -> Route:
    """A ridge adds a row for each column, and QR makes X dense, so wide data are reduced first."""
    if (task.l2 or data.sparse) and _reduces(data):
        return Route.REDUCED_SVD if svd else Route.REDUCED_QR
    return Route.SVD if svd else Route.QR


def keeps_blas_on_one_thread(data: Profile) -> bool:
    """Whether LAPACK's threads would cost more than they gain. A long call leaves BLAS alone."""
    seconds = data.row_gram_seconds if data.wide else data.gram_seconds
    size = data.n if data.wide else data.p
    in_range = costs.THREADED_BLAS_FROM <= size < costs.BLAS_THREADS_PAY
    return in_range and seconds < costs.SHORT_CALL


def _plan_named(data: Profile, task: Task, name: str) -> Plan:
    """For the solvers of linear systems: "cholesky", "qr", "svd" and "cg"."""
    if not task.smooth:
        raise UnsuitableSolverError(
            f'solver="{name}" cannot handle {"an l1 penalty" if task.l1 else "bounds"}. '
            'Use solver="auto" or "cd".'
        )
    if name == "cg":
        return Plan((Route.CG,), ASKED_FOR, _iterates_on_gram(data, _iterations(data, task)))
    if task.needs_iterations:
        raise UnsuitableSolverError(
            f'solver="{name}" has no iterations, which history and tol=0 ask for. '
            'Use solver="auto", "cg", "gd" or "cd".'
        )
    if name == "cholesky":
        return Plan(_cholesky_routes(data, task), ASKED_FOR)
    return Plan((_orthogonal_route(data, task, svd=name == "svd"),), ASKED_FOR)


# The lasso.


def _plan_lasso(data: Profile, task: Task, is_path: bool = False) -> Plan:
    n_fits = task.n_penalties * data.k
    if data.gram_given:
        return Plan((Route.FULL_GRAM,), "the Gram matrix is at hand", gram=True)
    reason = "the Gram matrix costs less than the passes of a working set"
    by_gram = Plan((Route.FULL_GRAM,), reason, gram=True)
    if not is_path and _may_use_rough_gram(data, task):
        by_gram = Plan((Route.ROUGH_GRAM,), reason, instead=by_gram)
        if costs.rough_gram(data) > costs.PASSES_OF_ONE_LASSO * data.k * data.pass_seconds:
            most = data.p // costs.OUTGROWN
            return Plan((Route.WORKING_SET,), DEAR_GRAM, instead=by_gram, most_columns=most)
        return by_gram
    if _gram_beats_working_set(data, n_fits):
        return by_gram
    # Covariances need X by rows, and one fit would not repay the conversion.
    if (n_fits > 1 or data.by_rows) and keeps_covariances(data, working_set_growth(data)):
        reason = "the rows are many, sparse and short"
        return Plan((Route.COVARIANCE_WORKING_SET,), reason)
    return Plan((Route.WORKING_SET,), DEAR_GRAM)


def _may_use_rough_gram(data: Profile, task: Task) -> bool:
    """For one plain fit on tall dense data, with columns enough to repay the corrections."""
    plain = not task.unpenalised and task.max_iter is None and not task.needs_iterations
    tall = data.in_memory and not data.sparse and data.n > costs.TALL * data.p
    broad = data.p >= costs.ROUGH_GRAM_FROM * data.k * (1 + task.standardize)
    return plain and tall and broad and data.fits(costs.ACTIVE_SET_COPIES * data.p**2)


def _gram_beats_working_set(data: Profile, n_fits: int) -> bool:
    if data.p > max(costs.VERY_WIDE * data.n, costs.FEW_COLUMNS):
        # Few columns can enter, so the Gram matrix wins only by saving rounds of Python.
        rounds = min(n_fits, costs.PASSES_OF_A_PATH / 2)
        quick = data.gram_seconds < costs.WORKING_SET_ROUND * rounds
        return quick and data.p < costs.MOST_COLUMNS_OF_A_WIDE_GRAM
    if not data.random_access and data.p > costs.MOST_COLUMNS_OF_A_CHUNKED_GRAM:
        return False
    passes = costs.working_set_passes(data, n_fits, keeps_covariances(data, data.p // 4))
    cheaper = data.gram_seconds < max(passes * data.pass_seconds, costs.WORKING_SET_ROUND)
    return cheaper and data.fits(costs.ACTIVE_SET_COPIES * data.p**2)


# The descent solvers.


def _iterations(data: Profile, task: Task) -> float:
    """How many iterations to expect, over all targets."""
    limit = math.inf if task.max_iter is None else task.max_iter
    return data.k * min(limit, NEVER if task.tol == 0 else costs.EXPECTED_ITERATIONS)


def _iterates_on_gram(data: Profile, passes: float) -> bool:
    """Whether this many passes cost more than the Gram matrix and as many products with it."""
    if not data.has_rows:
        return True
    on_gram = (0.0 if data.gram_given else data.gram_seconds) + passes * costs.gram_product(data.p)
    return on_gram <= passes * data.pass_seconds and data.fits(costs.GRAM_COPIES * data.p**2)


def _plan_cyclic(data: Profile, task: Task) -> Plan:
    """Sweeps need whole columns. Only data in memory can offer them without the Gram matrix."""
    copies = data.by_rows or data.weighted
    passes = costs.SWEEP_PASSES * _iterations(data, task) + costs.SWEEP_COPY_PASSES * copies
    return Plan(
        (Route.CYCLIC_CD,), ASKED_FOR, not data.in_memory or _iterates_on_gram(data, passes)
    )


def _minibatch_route(data: Profile, task: Task, solver: MiniBatch) -> Route:
    """On sparse data a step can skip the columns that its batch lacks, and catch up later."""
    batch_size = solver.batch_size or (TEXTBOOK_BATCH if solver.step else math.inf)
    touched = batch_size * max(data.stored / data.n, 1.0)
    lazy = data.sparse and data.random_access and data.p > costs.LAZY_FROM * touched
    if solver.step is None:
        return Route.LAZY_SVRG if lazy else Route.SVRG
    one_ridge = not task.l2 or (task.equally_penalised and not task.standardize)
    if data.sparse and task.smooth and one_ridge:
        return Route.SHRINKING_MINIBATCH
    return Route.LAZY_MINIBATCH if lazy else Route.MINIBATCH


def loops_in_a_kernel(data: Profile) -> bool:
    """Whether full-batch steps should run on one thread without Python, as each is so short."""
    return data.random_access and data.pass_seconds <= 4 * costs.WORTH_THREADS


def curvature_stride(data: Profile) -> int:
    """Every how many rows to sample for a step size. A sample could miss a rare or heavy row."""
    alike = data.in_memory and not (data.sparse or data.weighted)
    many = data.n > 4 * costs.CURVATURE_SAMPLE_ROWS
    return data.n // costs.CURVATURE_SAMPLE_ROWS if alike and many else 1


def bounds_by_curvature(data: Profile, stops_by_tol: bool) -> bool:
    """Whether a stopping rule may factor the Gram matrix, which gives a far tighter bound."""
    if data.gram_given:
        return True
    budget = max(costs.CURVATURE_BOUND_PASSES * data.pass_seconds, costs.CURVATURE_BOUND_SECONDS)
    affordable = data.gram_seconds + costs.cholesky(data.p) < budget
    return stops_by_tol and affordable and data.fits(costs.GRAM_COPIES * data.p**2)


# Paths and cross-validation.


def plan_path(data: Profile, task: Task) -> Plan:
    """One engine for all the penalties where there is one, and otherwise a fit for each."""
    solver = task.solver
    if isinstance(solver, Plan):
        return solver
    if not (task.smooth or task.needs_iterations) and solver in ("auto", CoordinateDescent()):
        plan = _plan_lasso(data, task, is_path=True)
        if not plan.gram and task.n_penalties >= costs.LANES_FROM and has_sparse_gram(data):
            return Plan((Route.SPARSE_GRAM,), "the rows are many, and very short", instead=plan)
        return plan
    plan = _plan_unshifted(data, task)
    plain = solver == "auto" and task.tol is task.max_iter is None and not task.needs_iterations
    is_ridge = task.smooth and task.unpenalised <= costs.MOST_EXTRA_SOLVES
    if not (plain and is_ridge and task.n_penalties > 2 and data.sparse):
        return plan
    # Giving up at half the cost of the alternative loses little.
    passes = min(costs.eigen_passes(data) / data.k, task.n_penalties * costs.CG_PASSES) / 2
    if passes < costs.CG_PASSES / 2:
        return plan
    most = int(min(passes, costs.MOST_SHIFTED_STEPS))
    reason = "a decomposition would cost hundreds of passes"
    return Plan((Route.SHIFTED_CG,), reason, max_passes=most, instead=plan)


def has_sparse_gram(data: Profile) -> bool:
    """Whether the uncentred Gram matrix is sure to be about as sparse as X."""
    is_tall = (
        data.sparse and data.random_access and data.n >= costs.COVARIANCE_ROWS_PER_COLUMN * data.p
    )
    most = costs.SPARSE_GRAM_ROW * data.stored
    return (
        is_tall
        and data.stored <= costs.SPARSE_GRAM_ROW * data.n
        and data.row_pairs() <= most
        and data.fits(3 * most)
    )


def _plan_unshifted(data: Profile, task: Task) -> Plan:
    solver = task.solver
    eigen_passes = costs.direct_passes(data) * min(costs.EIGEN_IN_SOLVES / task.n_penalties, 1)
    is_free = solver == "auto" and task.smooth and not task.needs_iterations
    if is_free and task.n_penalties > 1 and eigen_passes < costs.CG_PASSES:
        return plan_eigen(data)
    reason = "no one method serves these penalties" if solver == "auto" else ASKED_FOR
    return Plan((Route.ONE_BY_ONE,), reason, _path_forms_gram(data, task, task.n_penalties))


def plan_per_target(data: Profile, task: Task) -> Plan:
    """For one fit with several different penalties among its targets."""
    plan = plan_path(data, task if task.smooth else task._replace(n_penalties=1))
    plan = plan.instead or plan
    # Such a fit takes an eigendecomposition if a path would, and otherwise only its Gram matrix.
    return plan._replace(
        gram=plan.gram and task.solver in ("auto", "cholesky", CoordinateDescent())
    )


def plan_eigen(data: Profile) -> Plan:
    """Each route takes the penalties that it can solve accurately, and leaves the rest."""
    reason = "one decomposition serves every penalty"
    if data.wide and not data.gram_given:
        fallback = Route.REDUCED_EIGEN if _reduces(data) else Route.COLUMN_EIGEN
        return Plan((Route.ROW_EIGEN, fallback), reason)
    square = data.random_access and data.n == data.p > costs.SQUARE_BY_ROWS_FROM
    if square and not data.gram_given:
        return Plan((Route.ROW_EIGEN, Route.COLUMN_EIGEN), reason)
    return Plan((Route.COLUMN_EIGEN,), reason, gram=True)


def most_columns_beside_a_spectrum(data: Profile) -> int:
    """How many may be set apart. More would cost a long path as much as the decomposition."""
    return min(costs.FEW_APART + data.n // costs.FEW_APART, data.n - 1)


def _path_forms_gram(data: Profile, task: Task, n_fits: int) -> bool:
    if data.gram_given:
        return True
    if task.smooth:
        return data.p < data.n and costs.direct_passes(data) < costs.CG_PASSES
    return _gram_beats_working_set(data, n_fits)


def plan_validation(
    data: Profile, task: Task, n_folds: int, partition: bool, leave_one_out: bool, threads: int
) -> ValidationPlan:
    """`partition` says that each row is held out once, and trained on in every other fold."""
    # With `standardize`, the penalty would change with the row that is left out.
    if leave_one_out and task.smooth and not task.standardize:
        # The closed form beats n refits whenever its decomposition fits in memory.
        possible = task.tol != 0 and costs.direct_passes(data) < math.inf
        return ValidationPlan(closed_form=task.solver == "auto" and possible, shared_moments=False)
    values = n_folds * (data.p + costs.FOLD_MOMENTS_OVERHEAD) ** 2
    possible = partition and data.p < data.n and values < costs.FOLD_MOMENTS_VALUES
    shared = possible and _path_forms_gram(data, task, task.n_penalties * n_folds)
    is_serial = task.l1 and not (shared or data.sparse)  # sparse sweeps already use the threads
    apart = is_serial and _refits_side_by_side(data, n_folds, threads)
    return ValidationPlan(closed_form=False, shared_moments=shared, side_by_side=apart)


def plan_family_validation(data: Profile, n_folds: int, threads: int) -> ValidationPlan:
    return ValidationPlan(False, False, _refits_side_by_side(data, n_folds, threads))


def _refits_side_by_side(data: Profile, n_folds: int, threads: int) -> bool:
    """Much of a lasso path runs on one thread, so folds share the cores better than passes do."""
    least, most = costs.SIDE_BY_SIDE_VALUES
    is_moderate = data.in_memory and least <= data.stored <= most
    has_room = is_moderate and data.fits(costs.COPIES_OF_A_FOLD * threads * data.stored)
    return has_room and threads <= 2 * n_folds


# Logistic and Poisson regression.


def plan_family(data: Profile, task: Task) -> Plan:
    """For one fit or a path. `finish` is set if an iterative solver takes Newton's steps."""
    solver = task.solver
    if isinstance(solver, Plan):
        return solver
    if isinstance(solver, GradientDescent | MiniBatch) and solver.step:
        return plan_fit(data, task)
    if solver not in ("auto", CoordinateDescent()):
        of_a_step = plan_fit(data, task._replace(needs_iterations=False))  # which may refuse
        iterates = solver not in ("cholesky", "qr", "svd")
        return Plan((Route.NEWTON,), ASKED_FOR, finish=of_a_step if iterates else None)
    if task.needs_iterations or task.max_iter is not None:
        return Plan((Route.NEWTON,), "its steps are to be counted")
    if task.l1 and data.p > costs.ALL_COLUMNS_OF_NEWTON:
        return Plan((Route.NEWTON_WORKING_SET,), "most coefficients are zero")
    if _reuses_hessian(data, task):
        return Plan((Route.NEWTON_ON_GRAM,), "the Gram matrix is cheap to form")
    if task.smooth and task.l2 and (plan := _plan_family_ridge(data, task)):
        return plan
    return Plan((Route.NEWTON,), "each step has a quicker route than a Gram matrix")


def _plan_family_ridge(data: Profile, task: Task) -> Plan | None:
    """Where a Gram matrix of the columns is out of reach."""
    passes = costs.direct_passes(data)
    is_short = (
        data.n <= costs.MOST_COLUMNS_OF_A_HESSIAN
        and passes <= costs.TRUNCATED_PASSES * task.n_penalties
    )
    if data.wide and data.p > costs.TALL * data.n and is_short:
        return Plan((Route.NEWTON_REDUCED,), "there are more columns than rows")
    elimination = math.inf if data.wide else costs.elimination_passes(data)
    too_many_free = task.unpenalised > costs.MOST_FREE_OF_TRUNCATED * data.in_memory
    if too_many_free or costs.NEWTON_STEPS * elimination < costs.TRUNCATED_PASSES:
        return None
    size = min(data.n, data.p)
    direct = (
        passes
        or (min(data.gram_seconds, data.row_gram_seconds) + costs.cholesky(size))
        / data.pass_seconds
    )
    most = min(costs.NEWTON_STEPS * min(direct, elimination), costs.MOST_TRUNCATED_PASSES)
    return Plan(
        (Route.NEWTON_TRUNCATED,), "exact steps would cost hundreds of passes", max_passes=int(most)
    )


def _reuses_hessian(data: Profile, task: Task) -> bool:
    if data.p <= costs.ALL_COLUMNS_OF_NEWTON:
        return True
    passes = costs.direct_passes(data)
    is_cheap = passes <= costs.CG_PASSES and not _eliminates_codes(data, passes)
    return is_cheap and data.p <= min(data.n, costs.MOST_COLUMNS_OF_A_HESSIAN)


def newton_loops_in_a_kernel(data: Profile) -> bool:
    seconds = data.n * (costs.READ * data.p / 2 + costs.RESPONSE)
    return data.in_memory and seconds <= costs.NEWTON_IN_A_KERNEL


def penalties_per_newton_round(data: Profile, size: int) -> int:
    """A Hessian costs the square of the set's `size`, and a shorter round needs fewer columns."""
    is_dear = data.in_memory and not data.sparse and size > costs.LARGE_NEWTON_SET
    return penalties_per_round(data, Route.WORKING_SET) // (1 + is_dear)


def takes_rough_hessian(data: Profile) -> bool:
    return not data.sparse and data.p >= costs.SAMPLED_FLOAT32_FROM and data.in_memory


def steps_of_a_hessian(data: Profile, rough: bool) -> float:
    """How many slow steps cost as much as a new Hessian, and its factor."""
    hessian = data.gram_seconds / (1 + rough) + costs.cholesky(data.p) + costs.HESSIAN_REQUEST
    step = data.pass_seconds + costs.RESPONSE * data.n + 8 * costs.gram_product(data.p)
    step += costs.KERNEL_STEP * 20 if newton_loops_in_a_kernel(data) else costs.NEWTON_REQUEST
    return max(hessian / step / 2, 1.0)


def sweeps_before_hessian(working_set: Profile) -> int:
    """How many sweeps a penalty may take before a Gram matrix takes over. Zero starts with that."""
    p = working_set.p
    outgrown = p**2 > costs.SPARSE_GRAM_OVER_COLUMNS * working_set.stored
    is_large = p > (costs.SWEEPS_FROM if working_set.sparse else costs.DENSE_SWEEPS_FROM)
    if not (working_set.in_memory and is_large and (outgrown or not working_set.sparse)):
        return 0
    if not (working_set.sparse and working_set.fits(costs.NEWTON_COPIES * p**2)):
        return NEVER
    hessian = working_set.gram_seconds + costs.cholesky(p)
    return costs.NEWTON_SWEEPS + int(costs.HESSIANS_OF_A_ROUND * hessian / working_set.pass_seconds)


# Standard errors.


def most_error_of_covariance(data: Profile) -> float:
    """How rough a Cholesky factor may be, before QR must give the covariance."""
    is_dear = data.sparse and costs.tsqr(data.n, data.p) > costs.QR_PATIENCE
    return tolerances.SPARSE_COVARIANCE_ERROR if is_dear else tolerances.TEN_DIGITS


def sums_scores_by_gram(data: Profile, by_cholesky: bool) -> bool:
    """Whether robust errors should come from a weighted Gram matrix, and not from dense scores."""
    by_gram = 4 * (data.gram_seconds + 6 * costs.cholesky(data.p))
    return by_cholesky and data.sparse and by_gram < 2 * costs.dense_gram(data.n, data.p)


def clusters_per_pass(data: Profile) -> int:
    return max(max(costs.CLUSTER_SUMS, 4 * data.stored * data.in_memory) // (data.p + 1), 1)


# Within a working set, as it grows.


def working_set_growth(data: Profile) -> int:
    """How many columns to add at a time: as many as make a Gram matrix that costs a pass."""
    if not data.in_memory:
        return costs.CHUNKED_GROWTH
    return int((data.p * data.n / (data.n + costs.SHORT_ROWS)) ** 0.5) + costs.LEAST_GROWTH


def penalties_per_round(data: Profile, route: Route) -> int:
    """How many solutions one pass checks. More saves passes, but wastes more after a miss."""
    if route is Route.FULL_GRAM and data.p < costs.MOST_COLUMNS_OF_A_WIDE_GRAM:
        return NEVER  # there is nothing to check, and no time to show progress in
    return costs.PENALTIES_PER_PASS if data.in_memory else costs.PENALTIES_PER_CHUNKED_PASS


def keeps_covariances(data: Profile, size: int) -> bool:
    """Whether a working set of this size should keep its covariances with all columns."""
    tall = data.n >= costs.COVARIANCE_ROWS_PER_COLUMN * data.p
    short_rows = data.stored <= costs.SHORT_SPARSE_ROWS * data.n
    if not (data.sparse and data.random_access and tall and short_rows):
        return False
    values = size * data.p
    modest = values <= max(costs.GRAM_COPIES * data.stored, costs.COVARIANCE_VALUES)
    return modest and data.fits(costs.GRAM_COPIES * values)


def goes_on_with_covariances(data: Profile, size: int) -> bool:
    """The same for one that has grown. It must drop them to offer its columns to sweeps."""
    outgrown = size**2 > costs.SPARSE_GRAM_OVER_COLUMNS * data.stored
    return keeps_covariances(data, size) and not (outgrown and size > costs.SPARSE_SWEEPS_FROM)


def prefers_sweeps(data: Profile, columns: WorkingSetProfile) -> bool:
    """Whether the working set's Gram matrix has outgrown the columns that it stands for."""
    if columns.size <= costs.SWEEPS_FROM:
        return False
    if data.sparse:
        outgrown = columns.size**2 > costs.SPARSE_GRAM_OVER_COLUMNS * columns.stored
        return outgrown and columns.size > costs.SPARSE_SWEEPS_FROM
    wide = costs.DENSE_COLUMNS_PER_ROW * columns.n
    large_support = columns.support > max(wide, costs.DENSE_SWEEPS_SUPPORT)
    return columns.size > wide and (large_support or columns.size > costs.DENSE_SWEEPS_FROM)


def has_lanes(data: Profile) -> bool:
    """Whether several penalties can be swept at once. Their residuals must stay in cache."""
    return data.sparse and data.n <= costs.MOST_ROWS_IN_LANES


def sweeps_in_lanes(data: Profile, columns: WorkingSetProfile, penalties: int, l2: bool) -> bool:
    """For squared error, where lanes would rule out semismooth Newton."""
    needs_newton = l2 and sweeps_before_newton(data, columns) < NEVER
    return has_lanes(data) and penalties >= costs.LANES_FROM and not needs_newton


def sweeps_before_newton(data: Profile, columns: WorkingSetProfile) -> int:
    """Sweeps crawl on correlated columns. They give way once they have cost as much as Newton."""
    wide = columns.size > costs.VERY_WIDE * columns.n
    if not (wide and data.fits(costs.NEWTON_COPIES * columns.n**2)):
        return NEVER
    return int(costs.semismooth_newton(columns) / costs.sweep(columns))


def sweeps_before_active_set(columns: WorkingSetProfile) -> int:
    """The same, for going back to exact solves, if `exact_solves_fit`."""
    return costs.LEAST_PATIENCE + int(costs.active_set(columns) / costs.sweep(columns))


def exact_solves_fit(data: Profile, columns: WorkingSetProfile) -> bool:
    return data.fits(costs.NEWTON_COPIES * columns.size**2)


def redoes_by_qr(data: Profile, size: int, proven: bool) -> bool:
    """Whether to solve an ill-conditioned support again, on this many columns.

    `proven` says that the duality gap has proven the objective, so only coefficients can gain.
    """
    possible = data.has_rows and size <= costs.QR_MOST_COLUMNS
    worthwhile = not proven or costs.tsqr(data.n, size) < costs.QR_PATIENCE
    return possible and worthwhile and data.fits(costs.QR_COPIES * size**2)
