"""Factors that put the rows into groups, such as fixed effects or clusters."""

from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.sparse import Sparse
from fastreg._kernels import effects as kernels
from fastreg._kernels.jit.aligned import lane_zeros
from fastreg._kernels.jit.simd import LANES
from fastreg._lazy import lazy
from fastreg._planning import costs
from fastreg._types import Array, Range, frozen


@dataclass(frozen=True)
class Factors:
    codes: list[Array]  # for each factor, each row's level: int32, from zero
    sizes: list[int]  # their numbers of levels

    @property
    def total(self) -> int:
        return sum(self.sizes)

    @property
    def spans(self) -> list[slice]:
        """Where each factor's levels lie among those of all."""
        return [slice(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]

    @lazy
    def stacked(self) -> Array:
        """The codes as one array, with the levels of all factors numbered apart."""
        out = np.empty((len(self.codes), len(self.codes[0])), np.int32)
        for row, codes, span in zip(out, self.codes, self.spans, strict=True):
            np.add(codes, np.int32(span.start), out=row, dtype=np.int32)
        return out

    def totals(self, factor: int, weights: Array) -> Array:
        """The weight of each level of one factor. Empty weights are ones."""
        return kernels.totals(frozen(self.codes[factor]), frozen(weights), self.sizes[factor])

    def largest_first(self) -> "Factors":
        order = np.argsort(self.sizes, kind="stable")[::-1]
        return Factors([self.codes[at] for at in order], [self.sizes[at] for at in order])

    def nested_in(self, outer: "Factors") -> list[int]:
        """The sizes of those whose every level lies within one level of an outer factor."""
        return [
            size
            for codes, size in zip(self.codes, self.sizes, strict=True)
            if any(kernels.is_nested(frozen(codes), frozen(own), size) for own in outer.codes)
        ]


class Pairs(NamedTuple):
    """The pairs of levels that occur, as the places of a CSR table whose indices are not sorted."""

    indptr: Array
    indices: Array
    of_rows: Array  # each row's pair
    shape: tuple[int, int]

    def table(self, weights: Array) -> Any:
        """The weight of each pair, as SciPy's CSR. Empty weights are ones."""
        from scipy.sparse import csr_array

        totals = kernels.totals(self.of_rows, frozen(weights), len(self.indices))
        return csr_array((totals, self.indices, self.indptr), shape=self.shape)


def pairs_of(factors: Factors, first: int, second: int) -> Pairs:
    shape = factors.sizes[first], factors.sizes[second]
    codes = frozen(factors.codes[first]), frozen(factors.codes[second])
    indptr = np.zeros(shape[0] + 1, np.int32)
    of_rows = np.empty(len(codes[0]), np.int32)
    indices = kernels.number_pairs(*codes, indptr, shape[1], of_rows)
    return Pairs(indptr, indices, of_rows, shape)


class Border:
    """The weight B that each level of the first factor shares with each level of the others.

    Its products take a row of `LANES` numbers for each level, so one read serves as many columns.
    """

    def __init__(self, factors: Factors, weights: Array, first_totals: Array) -> None:
        """`first_totals` is the diagonal D: the weight of each level of the first factor."""
        from scipy.sparse import hstack

        others = range(1, len(factors.sizes))
        tables = [pairs_of(factors, 0, other).table(weights) for other in others]
        self._table = Sparse(tables[0] if len(tables) == 1 else hstack(tables, "csr"))
        self._inverse = 1 / first_totals
        self.seconds = self._table.pass_seconds + costs.LEVEL_STEP * self._table.n

    def eliminate(self, f: Array | None, v: Array, u: Array | None = None) -> Array:
        """`Bᵀ u`, where `u = D⁻¹ (f - B v)`. No f stands for zero, and any u is filled."""
        nothing = np.empty((0, LANES))
        sides = nothing if f is None else f, v, nothing if u is None else u

        def part(levels: Range) -> Array:
            out = lane_zeros((len(v),))
            kernels.eliminate(self._table.compressed, self._inverse, *sides, levels, out)
            return out

        return np.asarray(reduce(iadd, self._table.over_majors(part, self.seconds, v.size)))

    def diagonal(self) -> Array:
        """That of `Bᵀ D⁻¹ B`."""
        return kernels.squares_by_index(self._table.compressed, self._inverse, self._table.p)

    @property
    def product_values(self) -> float:
        """A bound on the values of `Bᵀ D⁻¹ B`, and the work of forming it."""
        return self._table.row_pairs

    def product(self) -> Any:
        """`Bᵀ D⁻¹ B`, as SciPy's CSR."""
        return self._table.uncentred_gram(frozen(self._inverse), False)[0].matrix
