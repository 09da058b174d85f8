"""The linear predictors of a family, after a Newton step."""

from fastreg._kernels.jit.compile import kernel
from fastreg._kernels.linalg.matvec import add_majors, dot_majors
from fastreg._kernels.linalg.storage import DenseColumns, DenseRows, row_dot
from fastreg._kernels.small.workspace import CENTRE, COEF
from fastreg._planning.tolerances import SETTLED_SMALL_MOVE
from fastreg._types import Array


@kernel
def move(
    values: Array,
    by_rows: bool,
    work: Array,
    intercept: float,
    linear: Array,
    copy: Array,
) -> bool:
    """Set `linear` and its `copy` to `X @ coef + intercept`. Say whether every row had settled."""
    n = len(linear)
    p = values.size // n
    coef = work[COEF]
    centre = work[CENTRE]
    if by_rows:
        dot_majors(DenseRows(values, centre), (0, n), (0, p), coef, copy, 0)
    else:
        for i in range(n):
            copy[i] = 0.0
        add_majors(DenseColumns(values, centre), (0, p), (0, n), coef, copy, 0)
    level = intercept + row_dot(work, len(work) + CENTRE, p, coef)
    unsettled = 0
    for i in range(n):
        new = copy[i] + level
        unsettled += not abs(new - linear[i]) <= SETTLED_SMALL_MOVE * (1 + abs(new))
        linear[i] = copy[i] = new
    return unsettled == 0
