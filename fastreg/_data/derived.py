"""Data that a solver makes for itself, such as the rotated columns of a wide problem."""

from fastreg._data.convert import as_block
from fastreg._data.in_memory import InMemory
from fastreg._data.source import Source
from fastreg._types import Array


def source_of(X: Array, Y: Array, weights: Array | None) -> Source:
    """A source over float64 arrays, with a column of Y for each target."""
    return InMemory(as_block(X, Y, weights))
