"""Put rows into groups, and find where each window of time starts."""

import numpy as np

from fastreg._kernels.jit.compile import inline, kernel
from fastreg._types import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads a hash


@inline
def _same(words: Array, i: int, other: int) -> bool:
    difference = np.uint32(0)
    for w in range(np.uintp(words.shape[1])):
        difference |= words[i, w] ^ words[other, w]
    return difference == 0


@kernel
def number_distinct(words: Array, bits: int, codes: Array, firsts: Array) -> int:
    """Number the distinct rows of `words` as they first appear, and count them.

    It uses a hash table of `2**bits` slots with linear probing. `firsts` gets a row of each kind.
    """
    table = np.zeros(1 << bits, np.uint32)  # a code plus one, or zero if the slot is free
    count = 0
    for i in range(len(words)):
        digest = np.uint64(0)
        for w in range(np.uintp(words.shape[1])):
            digest = (digest ^ digest >> np.uint64(32) ^ np.uint64(words[i, w])) * GOLDEN
        slot = np.intp(digest >> np.uint64(64 - bits))
        while table[slot] and not _same(words, i, firsts[table[slot] - 1]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] == 0:
            firsts[count] = i
            count += 1
            table[slot] = count
        codes[i] = table[slot] - 1
    return count


@kernel
def sort_by_code(codes: Array, bounds: Array, order: Array) -> bool:
    """A stable counting sort, without the rows of a negative code. Say if no row has moved.

    `bounds` is zero on entry. It ends with each code's first position, and then their end.
    """
    in_order = True
    previous = 0
    for code in codes:
        in_order &= code >= previous
        previous = code
        if code >= 0:
            bounds[code + 1] += 1
    for code in range(1, len(bounds)):
        bounds[code] += bounds[code - 1]
    free = bounds.copy()
    for i in range(0 if in_order else len(codes)):
        if codes[i] >= 0:
            order[free[codes[i]]] = i
            free[codes[i]] += 1
    return in_order


@kernel
def find_starts(times: Array, bounds: Array, span: float, starts: Array) -> int:
    """For each position, the first of its group within `(time - span, time]`.

    Return a position at which the time decreases, or -1 if there is none.
    """
    for group in range(len(bounds) - 1):
        start = bounds[group]
        for position in range(bounds[group], bounds[group + 1]):
            if position > bounds[group] and times[position] < times[position - 1]:
                return position
            while start < position and times[start] <= times[position] - span:
                start += 1
            starts[position] = start
    return -1
