"""How accurate each step must be, and why. Errors are relative unless a comment says otherwise.

Kernels read some of these, so this file is part of the key of their cache.
"""

import sys

EPS = sys.float_info.epsilon

# The range of float64.
SMALLEST_SQUARE = 1e-280  # variances between these two leave room for every product of them
LARGEST_SQUARE = 1e280
TINY = 1e-300  # added to a divisor that may be zero
FLOAT32_SQUARES = 1e20  # sums in float32 hold variances up to this, and down to its inverse

# Sums and their cancellation.
FAR_SHIFT = 64.0  # a shift this many variances from the mean costs two digits, so sum again
CANCELLED_LOSS = 1e-6  # a loss from moments, this small beside its terms, has under ten digits
UNEVEN_WEIGHTS = 1e6  # weights that differ by more can hide rows from the rank test
GRAM_ERROR = 4 * EPS  # of a Gram matrix summed in float64
FLOAT32_GRAM_ERROR = 3e-8  # of one whose blocks are summed in float32
QR_ERROR = 32 * EPS  # of a triangle from QR, for each unit of the condition number

# The rank test.
INHERITED_ROUNDING = 1e-11  # of the top singular value; NIST's Filip stands at 3e-10, and is sound
STORED_ROUNDINGS = 2  # a stored value may come from a few operations, each of them rounded
ESTIMATE_MARGIN = 4  # how far an estimate of the smallest singular value may be too high
SMALLEST_PIVOT = 1e-14  # of a Cholesky factor, beside its diagonal; a smaller one is rounding
SUSPECT_PIVOT = 1e-11  # under it a column is set aside, for the rows to confirm as dependent
SUSPECT_PIVOT_WITHOUT_ROWS = 1e-13  # where nothing can confirm it, it must be nearer rounding
ROUNDING_OF_NULL = 1e-9  # of a null vector's main item, in scaled units: a smaller one is zero
FALSE_ALARM = 1e-6  # the chance of keeping a doubtful direction that is only rounding
CHANCE_GAIN = 24  # the F statistic of one column at that chance, with many rows
FEWEST_DOF = 3  # residual degrees of freedom, without which the noise cannot be judged

# Direct solves. A factor's `error` is the share of an error that one step of refinement leaves.
TEN_DIGITS = 1e-10  # what an answer must have to go unrefined, or after refinement has stalled
TWELVE_DIGITS = 1e-12  # what we promise of a well-conditioned problem
REFINABLE_ERROR = 0.02  # beyond it refinement is too slow or unsure, and QR is the way
QUICKLY_REFINABLE_ERROR = 1e-3  # a dual factor or a rough lasso pays only if few steps follow
TRUSTED_ERROR = 1e-6  # up to here a factor is used with nothing to check it, as for `Moments`
REFINE_FROM_CONDITION = 50  # its square times EPS is near 1e-12, the accuracy that we promise
PRECISE_FROM_CONDITION = 1000  # several solutions put up with this before passes go one by one
ONE_STEP_CONDITION = 1e4  # up to here one step of refinement reaches full precision
REFINED = 1e-15  # the error at which refinement in float64 stops
PRECISELY_REFINED = 1e-19  # the same in double-double, so that the last bit is right
DUAL_REFINED = 1e-13  # the same on the row Gram matrix, whose residuals are less exact
WORST_STALL = 1e-4  # a refinement that stalls at a larger error has failed
DUAL_CANCELLATION = 1e-12  # past it, coefficients are summed from their duals in double-double
HEAVY_COLUMN = 300  # times the typical eigenvalue of a row Gram matrix; float32 puts up with less
DROWNING_COLUMN = 1e6  # the same for conjugate gradients, whose preconditioner holds lighter ones
BASIC_ROW_PIVOT = 1e-6  # a row with less left, beside its own square, is computed from the data
ROW_BASIS_ERROR = 1e-7  # of a basis from the row Gram matrix, where one refinement mends the fit
ROW_EIGEN_ERROR = 3e-9  # the most for leave-one-out by rows; fits are refined past TEN_DIGITS
NEAR_LEVERAGE_ERROR = 1e-12  # the most for leave-one-out by columns, where the data are wide
PERFECT_FIT = 1e-16  # of the variance of y: a change of the loss that no one can see
LEVERAGE_SLACK = 1e-6  # nearer one, a leverage leaves a left-out residual under ten digits

# Standard errors and fixed effects.
SPARSE_COVARIANCE_ERROR = 1e-7  # a bound, seldom neared, that spares many dummies a dense QR
EFFECTS_RESIDUAL = 1e-12  # where conjugate gradients stop; sums by level round not far below
EFFECTS_SHIFT = 1e-13  # of each level's weight, which keeps that rounding from making them diverge

# Newton's method for a family.
LEAST_VARIANCE = 1e-6  # of a row's residual; less would swell the working y, and its rounding
SETTLED_MOVE = 1e-6  # of a linear predictor, by an exact step; what is left is about its square
SETTLED_SMALL_MOVE = 1e-7  # the same in the compiled core, where no quick steps come before
NEARLY_SETTLED = 1e-8  # of the null deviance: once a step promises less, its moves are looked at
SEPARATED = 1e-12  # the share of a step that goes the wrong way, if that is only rounding
NEARLY_SEPARATED = 1e-10  # the same, if it is falling; one row 1e10 spreads away can mimic that
LIKELY_SEPARATED = 1e-6  # the same, if no further step can tell more
UNSEEN_VARIANCE = 1e-9  # of the mean variance: a row with less may be lost on a Newton step
HOPELESS_START = 1e3  # times the null deviance: a start that is worse is ignored
SATURATED = 1e-3  # of the null deviance, where an automatic grid ends
NEWTON_SLACK = 1e-9  # the share of an L1 threshold by which a condition may fail in one fit,
NEWTON_PATH_SLACK = 4e-7  # and on a path; twice this, for columns that are not centred
FREE_CONDITION = 100  # of unpenalised columns, up to which truncated Newton can bound their error
NEWTON_ACCURACY = 1e-11  # of a coefficient times its column's spread, where there is no threshold
NEWTON_CURVATURE = 1e-8  # under this eigenvalue, a reused Gram matrix gives way to exact steps
ROUGH_HESSIAN_CURVATURE = 1e-4  # under this one, float32 gives way to float64

# Many fits in one call, which must have ten digits with no refinement.
NOISE_OF_LANES = 0.01  # of a column's norm: a shorter residual would cost float64 over four digits
LEGIBLE_IN_LANES = 1e-5  # the least loss beside its terms

# Iterations. Each default `tol` is a share of the objective.
CG_TOL = 1e-13
DESCENT_TOL = 1e-12  # for full-batch and coordinate descent
MINIBATCH_TOL = 1e-8  # each further digit costs several epochs
TOL_FLOOR = 1e-8  # of the variance of y, added to the objective so that a perfect fit converges
CG_ACCURACY = 1e-8  # the bound on the error of the coefficients, when `auto` iterates
ODD_UNITS = 100.0  # times the typical spread, or its inverse: such a column stalls unscaled steps
CG_RESOLUTION = 1e-11  # how far one solve may shrink its residual before it follows rounding
CG_DRIFT = 1e-15  # of the first residual: how far rounding takes the recurrence from the true one
CG_SOUND_CONDITION = 1e7  # of a Gram matrix; past it rounding leaks visibly into a null space
CG_USABLE_CONDITION = 1e12  # past it directions may be doubtful, which only QR can judge
WOODBURY_RANGE = 1e10  # between heavy and light terms, past which Woodbury's formula cancels
SINGULAR_SHIFT = 1e-12  # added to a singular Gram matrix of unit diagonal, to factor it
ASSUMED_CURVATURE = 1e-10  # its least eigenvalue, where the Gram matrix would cost too much
LEGIBLE_GRADIENT = 1e-12  # of the spread of y: with more rounding a gradient proves nothing
OBJECTIVE_NOISE = 1e-6  # a smaller rise of an objective, or doubt about it, may be rounding

# The lasso. A slack is the share of the L1 threshold by which a KKT condition may fail.
EXACT_SLACK = 2e-10  # after an exact solve, less is not worth an iteration
QR_SLACK = 1e-9
SWEEP_SLACK = 1e-7  # each digit costs about seven sweeps
UNTHRESHOLDED_SCALE = 1e-4  # of the spread of y: it stands for the threshold where there is none
SAFE_PIVOT = 1e-3  # if all of a support's are larger, it is taken to be well-conditioned
QUICK_SWEEPS_PIVOT = 0.1  # if all of a Gram matrix's are larger, sweeps soon reach rounding
LEAST_CURVATURE = 1e-7  # an eigenvalue at which a solve on the Gram matrix keeps eight digits
TIE = 1e-13  # an eigenvalue that is only rounding, between columns that tie
PROVEN_GAP = 1e-7  # of the objective: it proves an answer whose coefficients cannot be checked
WELL_CONDITIONED = 1e4  # unpenalised columns within this leave the duality gap meaningful
NEWTON_DECREMENT = 1e-26  # of the variance of y: a step that gains less is rounding
