"""The array conventions that every layer shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def frozen(array: Array) -> Array:
    """A read-only view. Kernels get all of the caller's data so, and compile once for it."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


NONE = frozen(np.empty(0))  # tells a kernel that there are no weights, or no shift
