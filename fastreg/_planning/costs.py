"""What work is taken to cost, and the sizes at which one method overtakes another.

Times are seconds on one core, measured on an AMD Zen 5 with the cases in `bench/cases.py`. They are
constants and never come from a clock, so a rerun takes the same route. Only their rough size
matters. Memory is counted in float64 values.
"""

from fastreg._planning.profile import Profile, WorkingSetProfile

# The machine.
READ = 4e-10  # a dense value, in a pass that is bound by memory
MULTIPLY = 4e-11  # a multiply and add, in a product that is bound by arithmetic
SPARSE_ENTRY = 1e-9  # a use of one stored value of a sparse matrix
CHUNK = 1e-3  # scheduling or loading one chunk, apart from its values
PYTHON_STEP = 2e-5  # the Python around one iteration
KERNEL_STEP = 1e-7  # the same within a compiled loop
STOPPING_TEST = 3e-5  # one look at whether an iteration has converged
COORDINATE_UPDATE = 1e-8  # the soft-thresholding of one column, apart from reading it
WORTH_THREADS = 5e-5  # less work than this is lost in handing it to a thread
TIME_SLICE = 0.25  # how long a kernel may run before Python looks for Ctrl-C
CACHED_VALUES = 1 << 16  # a piece of an array this large stays in the L2 cache

# BLAS. Its threads go on spinning after a call, which slows ours.
MANY_ROWS_FOR_BLAS = 128  # on both sides of a product, from which BLAS beats our own kernel
THREADED_BLAS_FROM = 24  # the size of a square matrix, under which BLAS wakes no threads
BLAS_THREADS_PAY = 700  # the size from which they speed up a factorisation
SHORT_CALL = 1.0  # seconds, up to which other threads of the program can spare BLAS's threads

# Passes that cost more than a plain one, as multiples of it.
COPY_PASSES = 4  # a gather, a transpose, or the conversion of a chunk
PRECISE_PASSES = 4  # the fused gradient in double-double arithmetic; twice this if sparse
MERGE_PASSES = 20  # over the Gram matrix, to send and merge that of one chunk
EPOCH_PASSES = 4  # an epoch of mini-batches, which visits the rows at random

# The compiled core for small problems. The first three limits are on n * p * (p + 20).
SMALL_ON_ONE_THREAD = 2_500_000
SMALL_CALL = 100_000  # the Python around one fit
SMALL_WORK = 200_000_000  # past it, the overhead of the general route no longer shows
SMALL_FAMILY_VALUES = 1_000_000  # of X and five vectors; past it, threads and a reused Gram win
SMALL_GRADIENT_VALUES = 2_000_000  # past this size of X, the general route prefetches better
FEW_VALUES = 12_000  # of X, up to which the plain Gram kernel is as quick as the packing one
SMALL_SWEEP_COLUMNS = 16  # up to which sweeps keep up with exact solves
SMALL_FOLDS = 1.5e-3  # seconds of Gram matrices, up to which each fold forms its own
SMALL_EPOCH_VALUES = 50_000  # of X; longer epochs gain from threads and a fading step
CHEAP_TO_REFINE = 10_000  # values of X, up to which double-double passes cost next to nothing

# Many fits in one call.
MOST_COLUMNS_IN_LANES = 100  # past it, the Python around a separate fit hardly shows,
ROWS_PER_COLUMN_IN_LANES = 4  # and fits with fewer rows than this have quicker routes of their own
SHORT_FIT = 128  # rows, up to which fits are quicker to sum side by side,
SHORT_FIT_VALUES = 1024  # while the values of each are so few that a batch stays in cache
PRECISE_LANES = 8  # how many times slower the kernels are in double-double
TREE_FROM = 512  # rows in a window, from which a tree of sums beats reading them again

# Least squares and ridge.
CG_PASSES = 100  # what conjugate gradients are expected to take
QUICK_DIRECT_SOLVE = 0.02  # under this, no iteration is worth its risk
UNSCALED_CG_PASSES = 500  # the same where they must end at minimum norm, and so cannot be scaled
MOST_SHIFTED_STEPS = 2000  # each keeps a vector, and they end in a decomposition of this size
MOST_EXTRA_SOLVES = 4  # by conjugate gradients, one for each column that is set apart
STEP_ON_SPARSE_GRAM = 0.14  # passes, for a step of conjugate gradients on a sparse Gram matrix
SPARSE_GRAM_OF_CODES = 15  # passes over codes, to expand them and form that matrix
ELIMINATION_PASSES = 30  # to split dummies into blocks, to check dependences and to refine
CODED_ELIMINATION_PASSES = 10  # the same where they are held as codes
FLOAT32_GRAM_FROM = 256  # columns for each target, from which it repays two more passes
SAMPLED_FLOAT32_FROM = 96  # the same where a sample of rows shows that one pass will do
INT16_GRAM_FROM = 320  # the same for 16-bit integers, which need two passes more than float32
INT16_ROWS_PER_COLUMN = 2  # nearer square, data are seldom well enough conditioned for them
SAMPLE_ROWS_PER_COLUMN = 4  # which overstates a condition number by at most about three times
LEAST_SAMPLE_STRIDE = 25  # so that the sample costs a few percent
WORTH_A_SAMPLE = 0.02  # seconds of the whole Gram matrix
EIGEN_IN_SOLVES = 10  # an eigendecomposition costs about this many direct solves
SQUARE_BY_ROWS_FROM = 200  # from this size, square data are quicker to decompose by rows
REDUCE_COLUMNS_FROM = 200  # with fewer, plain QR of a wide problem is quick enough
PRIMAL_FALLBACK_WIDTH = 2  # up to this many columns a row, the Gram matrix is a fair fallback
PRIMAL_FALLBACK_SPARE = 100  # and this many more, since small matrices cost nothing
FEW_APART = 8  # columns beside a spectrum of rows, and one more for each so many rows
HEAVY_COLUMNS = 384  # the most that the dual preconditioner holds; each is read at every step

# The lasso. How fast a working set grows, and how many solutions one pass checks.
CHUNKED_GROWTH = 400  # columns added at a time when passes are dear, so that there are few of them
SHORT_ROWS = 200  # with fewer rows than this, copying a column costs more than its products
LEAST_GROWTH = 24  # columns, which keeps a small problem to a few rounds
PENALTIES_PER_PASS = 16
PENALTIES_PER_CHUNKED_PASS = 25

# Folds run side by side between these sizes of X. Below, Python's lock would hold the threads up.
SIDE_BY_SIDE_VALUES = 600_000, 30_000_000
COPIES_OF_A_FOLD = 4  # its rows, a working set, and that set's Gram matrix and factor

# A working set is expected to take these many passes.
PASSES_OF_ONE_LASSO = 12
PASSES_OF_A_ROUGH_GRAM = 2  # that correct a lasso on a float32 Gram matrix
ROUGH_GRAM_FROM = 128  # columns for each target, from which that repays them
OUTGROWN = 3  # one fit goes over to the Gram matrix once its set is this part of the columns
PASSES_OF_A_TALL_PATH = 60  # nearly every column enters, and must be copied
PASSES_OF_A_PATH = 20
TALL = 1.5  # rows for each column, from which a path ends with most columns in
VERY_WIDE = 2  # columns for each row, from which a support stays far smaller than p
SPARSE_CHECK_PASSES = 0.15  # to check one more solution within a pass over sparse data
DENSE_RESIDUAL = 2e-8  # for each row, the residual that such a check needs
WORKING_SET_ROUND = 2e-4  # the Python around one round; a quicker Gram matrix always wins
WORKING_SET_ROUNDS = 3  # that one small fit takes
FEW_COLUMNS = 64  # up to here the whole Gram matrix is never large
MOST_COLUMNS_OF_A_WIDE_GRAM = 500
MOST_COLUMNS_OF_A_CHUNKED_GRAM = 1500  # past it, every chunk would send back a large matrix

# A working set that keeps its covariances with all columns needs no pass to check a solution.
COVARIANCE_ROWS_PER_COLUMN = 4  # it pays on data at least this tall,
SHORT_SPARSE_ROWS = 32  # whose mean row has at most this many values,
COVARIANCE_VALUES = 1 << 25  # while it is no larger than this, or than a few copies of X

# Sweeps overtake exact solves once the working set's Gram matrix outgrows its columns.
SWEEPS_FROM = 256  # columns, under which the Gram matrix stays in cache
SPARSE_SWEEPS_FROM = 600
SPARSE_GRAM_OVER_COLUMNS = 6  # entries of the Gram matrix for each stored value
DENSE_COLUMNS_PER_ROW = 4  # in the working set, and in the support
DENSE_SWEEPS_SUPPORT = 300
DENSE_SWEEPS_FROM = 4000  # columns, from which the size of the support no longer matters
LANES_FROM = 3  # penalties, from which sparse sweeps take one in each lane of a vector
MOST_ROWS_IN_LANES = 100_000  # past it, the residuals of all the lanes outgrow the cache
SPARSE_GRAM_ROW = 6  # values in a row, up to which the Gram matrix is kept sparse
NEWTON_STEPS = 8  # what semismooth Newton is expected to take
LEAST_PATIENCE = 2000  # sweeps that are always allowed before an exact solve takes over
STRIP_ENTRY = 2e-9  # a dense value of a strip of sparse columns, made and multiplied

# The active-set method on QR.
QR_TAKES_ALL_COLUMNS = 400  # up to this many, no column is left out to be checked
QR_MOST_COLUMNS = 5000  # its steps run in Python, on a dense square of this size
QR_PATIENCE = 2.0  # the most seconds for a QR re-solve, once the gap is proven
MOST_UNPENALISED = 2000  # columns that are factored, to find a dependence among them

# The descent solvers.
EXPECTED_ITERATIONS = 100  # when they stop by a tolerance
SWEEP_PASSES = 2  # a cyclic sweep runs on one thread, and reads each column twice
SWEEP_COPY_PASSES = 12  # the transposed or weighted copy of X that sweeps may need first
LAZY_FROM = 48  # columns for each non-zero of a batch, from which updating them all costs too much
CURVATURE_SAMPLE_ROWS = 512  # enough to estimate the top eigenvalue, for a step size
CURVATURE_BOUND_PASSES = 50  # what a stopping rule may spend on factoring the Gram matrix,
CURVATURE_BOUND_SECONDS = 0.05  # or this, if it is more

# Standard errors and fixed effects.
LEVEL_STEP = 1e-8  # the work of one level of the largest factor in a step, apart from its pairs
LEAST_EFFECT_STEPS = 100  # of conjugate gradients, before a sparse factor is considered
FACTOR_ENTRY = 3e-8  # a value of the Schur complement, to form it, order it and pass it to SuperLU
HUB = 10  # times the median number of neighbours, from which a level is ordered last
CLUSTER_SUMS = 1 << 23  # values that one pass may sum, or as many as X has in memory
EXACT_CONDITION_COLUMNS = 500  # past it, singular values cost more than the whole table

# Newton's method for a family.
RESPONSE = 3e-9  # the exponential and logarithm of one row
NEWTON_REQUEST = 6e-5  # the Python around an evaluation that the kernel asks for
HESSIAN_REQUEST = 2e-4  # the same for a Hessian
NEWTON_IN_A_KERNEL = 2e-4  # seconds of a pass, up to which that outweighs a second thread
LARGE_NEWTON_SET = 300  # columns, from which Hessians cost more than the checks between rounds
NEWTON_SWEEPS = 300  # what a penalty may take where sweeps work well, as on scaled word counts
MOST_FREE_OF_TRUNCATED = 200  # unpenalised columns, which are also fitted alone
HESSIANS_OF_A_ROUND = 4  # what the penalties of one run of sweeps would take instead
ALL_COLUMNS_OF_NEWTON = 100  # up to which a lasso needs no working set
TRUNCATED_PASSES = 400  # what truncated Newton is expected to take,
MOST_TRUNCATED_PASSES = 20_000  # and when it gives way if exact steps would cost even more
MOST_COLUMNS_OF_A_HESSIAN = 1500  # past it, a factor on one thread costs more than it saves

# Cross-validation.
FOLD_MOMENTS_VALUES = 1 << 25  # the most memory for the moments of all folds
FOLD_MOMENTS_OVERHEAD = 30  # the cost of a fold's objects, as so many more columns

# Peak memory, in copies of the square matrix that a method works on.
GRAM_COPIES = 4  # two threads' sums, the result and its factor
DIRECT_COPIES = 5
ACTIVE_SET_COPIES = 6
NEWTON_COPIES = 8
QR_COPIES = 8


def cholesky(size: int) -> float:
    """Seconds to factor a square matrix, and to estimate its condition."""
    return MULTIPLY * size**3 / 3


def dense_gram(rows: int, columns: int) -> float:
    """Seconds for the lower triangle of the products between the columns."""
    return rows * columns * (READ + MULTIPLY * columns / 2)


def row_in_lanes(p: int) -> float:
    """Seconds to read a row of one of many fits, and to add it to their sums."""
    return (p + 2) * (2 * READ + MULTIPLY * (p + 2) / 2)


def fit_in_lanes(p: int, smooth: bool) -> float:
    """Seconds to solve one of many fits from its sums."""
    return (p + 2) * (5 * READ + MULTIPLY * p * p / 2) if smooth else 1e-6 * (2 + p * p / 20)


def tsqr(rows: int, columns: int) -> float:
    """Seconds for QR by blocks of rows, which runs at a quarter of the speed of a product."""
    return 8 * MULTIPLY * rows * columns * min(rows, columns)


def gram_product(p: int) -> float:
    """Seconds to multiply a vector by the Gram matrix, which mostly stays in cache."""
    return READ * p**2 / 2


def step_on_gram(p: int) -> float:
    """Seconds for a full-batch step within a compiled loop."""
    return KERNEL_STEP + 2 * gram_product(p)


def direct_passes(data: Profile) -> float:
    """A direct ridge solve, in passes: zero if it is surely best, and infinite if it cannot fit."""
    if data.gram_given:
        return 0.0
    size = data.n if data.wide else data.p
    if not data.fits(DIRECT_COPIES * size**2):
        return float("inf")
    seconds = (data.row_gram_seconds if data.wide else data.gram_seconds) + cholesky(size)
    # Products of dense rows at hand run so much faster than passes that they always win.
    if seconds < QUICK_DIRECT_SOLVE or (data.random_access and not data.sparse):
        return 0.0
    return seconds / data.pass_seconds


def eigen_passes(data: Profile) -> float:
    """The same for an eigendecomposition."""
    passes = direct_passes(data)
    seconds = 2 * EIGEN_IN_SOLVES * cholesky(data.n if data.wide else data.p)
    return passes + seconds / data.pass_seconds if passes else 0.0


def elimination_passes(data: Profile) -> float:
    """The same for a solve that eliminates disjoint columns. Only short sparse rows have many."""
    is_short = data.sparse and data.random_access and data.stored <= SHORT_SPARSE_ROWS * data.n
    if not (is_short or data.coded):
        return float("inf")
    size = data.p - data.disjoint_columns()
    if size > 0.75 * data.p or not data.fits(DIRECT_COPIES * size**2):
        return float("inf")
    seconds = cholesky(size) + GRAM_COPIES * SPARSE_ENTRY * size**2
    if not data.coded:
        return ELIMINATION_PASSES + seconds / data.pass_seconds
    seconds += min(dense_gram(data.p - size, size), SPARSE_ENTRY * data.row_pairs())  # the border
    return CODED_ELIMINATION_PASSES + (seconds + CHUNK) / data.pass_seconds


def rough_gram(data: Profile) -> float:
    """Seconds for one lasso on a Gram matrix in float32."""
    return (data.gram_seconds + data.pass_seconds) / 2 + PASSES_OF_A_ROUGH_GRAM * data.pass_seconds


def working_set_passes(data: Profile, n_fits: int, from_covariances: bool) -> float:
    """The passes that a working set would take over this many fits."""
    if from_covariances:
        return PASSES_OF_ONE_LASSO
    if data.sparse and data.random_access:
        check = SPARSE_CHECK_PASSES + DENSE_RESIDUAL * data.n / data.pass_seconds
        return PASSES_OF_ONE_LASSO + n_fits * check
    if n_fits == 1:
        return PASSES_OF_ONE_LASSO
    return PASSES_OF_A_TALL_PATH if data.n > TALL * data.p else PASSES_OF_A_PATH


def sweep(columns: WorkingSetProfile) -> float:
    return columns.pass_seconds + COORDINATE_UPDATE * columns.size


def semismooth_newton(columns: WorkingSetProfile) -> float:
    """Seconds for all its steps. Each forms and factors a row Gram matrix."""
    return NEWTON_STEPS * (columns.row_gram_seconds + cholesky(columns.n) / 2) + CHUNK


def active_set(columns: WorkingSetProfile) -> float:
    """Seconds for an exact solve from a cold start, which is about a dozen factorisations."""
    return columns.gram_seconds + 12 * cholesky(columns.size)
