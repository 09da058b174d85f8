"""All that the planner may know: facts about the data, and what the caller asked for."""

from collections.abc import Callable
from typing import NamedTuple

from fastreg._planning.routes import Plan
from fastreg._planning.solver_settings import Solver


class Profile(NamedTuple):
    """The size of the data, what their source can do, and what its work costs on one core."""

    n: int  # rows of positive weight
    p: int  # columns
    k: int  # targets
    stored: int  # values of X that are stored
    pass_seconds: float  # to read X once
    gram_seconds: float  # to form the p x p Gram matrix
    row_gram_seconds: float  # to form the n x n row Gram matrix
    fits: Callable[[float], bool]  # whether this many float64 values fit in memory
    has_rows: bool = True  # false for `Moments`
    random_access: bool = False  # whether any row or column can be reached without a pass
    in_memory: bool = False  # whether X is in memory too, so that a copy of it is affordable
    sparse: bool = False
    coded: bool = False  # whether dummies are held as codes, which makes sums by level cheap
    by_rows: bool = True  # whether X is stored a row at a time
    weighted: bool = False
    gram_given: bool = False  # whether the Gram matrix comes with the problem, at no cost
    row_pairs: Callable[[], float] = float  # counts the pairs of stored values that share a row
    disjoint_columns: Callable[[], int] = int  # counts the most neighbours that share no row

    @property
    def wide(self) -> bool:
        """Whether the row Gram matrix is within reach, and smaller than the Gram matrix."""
        return self.random_access and self.p > self.n


class Task(NamedTuple):
    """The options that bear on the route."""

    solver: Solver | Plan = "auto"
    l1: bool = False  # whether there is such a penalty
    l2: bool = False
    bounds: bool = False
    standardize: bool = False
    unpenalised: int = 0  # columns with a penalty weight of zero
    equally_penalised: bool = True  # whether all columns have the same penalty weight
    n_penalties: int = 1
    tol: float | None = None
    max_iter: int | None = None
    needs_iterations: bool = False  # whether the caller wants to see or count them

    @property
    def smooth(self) -> bool:
        """Whether this is least squares or ridge, and so a linear system."""
        return not (self.l1 or self.bounds)


class WorkingSetProfile(NamedTuple):
    """A lasso's working set as it stands, when its columns are at hand."""

    n: int  # rows, of any weight
    size: int  # columns
    support: int  # non-zero coefficients
    stored: int
    pass_seconds: float
    gram_seconds: float
    row_gram_seconds: float
