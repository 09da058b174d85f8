"""Put rows into groups, and find where each window of time starts."""

from typing import NamedTuple

import numpy as np

from fastreg._kernels.jit.compile import helper, inline, kernel
from fastreg._types import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads a hash
FIRST_BITS = 12
SLOTS_PER_LABEL = 8  # a collision costs a wrong guess at a branch, so the table is kept airy


@inline
def _same(words: Array, i: int, other: int) -> bool:
    difference = np.uint64(0)
    for w in range(np.uintp(words.shape[1])):
        difference |= words[i, w] ^ words[other, w]
    return difference == 0


@inline
def _digest(words: Array, i: int) -> np.uint64:
    """No two rows of one word share a digest."""
    digest = words[np.uintp(i), 0] * GOLDEN
    for w in range(np.uintp(1), np.uintp(words.shape[1])):
        digest = (digest ^ digest >> np.uint64(32) ^ np.uint64(words[i, w])) * GOLDEN
    return digest


@inline
def _home(digest: np.uint64, bits: int) -> np.intp:
    """Addresses are evenly spaced, and one multiplication can leave them in clumps."""
    return np.intp((digest ^ digest >> np.uint64(32)) * GOLDEN >> np.uint64(64 - bits))


@kernel
def split_text(joined: Array, rows: Array) -> None:
    """Copy each run of bytes that ends in a zero to the start of its own row."""
    row = place = 0
    for byte in joined:
        rows[np.uintp(row), np.uintp(place)] = byte
        row += byte == 0
        place = 0 if byte == 0 else place + 1


class _Numbering(NamedTuple):
    codes: Array  # of each row
    firsts: Array  # a row of each code
    digests: Array  # of each code


@kernel
def number_distinct(words: Array, codes: Array, firsts: Array) -> int:
    """Number the distinct rows of `words` as they first appear, and count them.

    `firsts` gets a row of each kind. The hash table has linear probing, and grows as it fills.
    """
    found = _Numbering(codes, firsts, np.empty(len(words), np.uint64))
    bits = FIRST_BITS
    row = count = 0
    while row < len(words):
        table = np.zeros(1 << bits, np.uint32)  # a code plus one, or zero if the slot is free
        for code in range(count):
            slot = _home(found.digests[code], bits)
            while table[slot]:
                slot = (slot + 1) & (len(table) - 1)
            table[slot] = code + 1
        row, count = _number_until_full(words, table, bits, row, count, found)
        bits += 2
    return count


@helper
def _number_until_full(
    words: Array, table: Array, bits: int, start: int, count: int, found: _Numbering
) -> tuple[int, int]:
    """Return the next row, and the count of codes so far."""
    codes, firsts, digests = found
    most = len(words) + 1 if len(table) >= 2 * len(words) else len(table) // SLOTS_PER_LABEL
    for i in range(start, len(words)):
        digest = _digest(words, i)
        slot = np.uintp(_home(digest, bits))
        while table[slot]:
            code = np.uintp(table[slot] - 1)
            if digests[code] == digest and (words.shape[1] == 1 or _same(words, i, firsts[code])):
                break
            slot = (slot + np.uintp(1)) & np.uintp(len(table) - 1)
        if table[slot] == 0:
            firsts[count] = i
            digests[count] = digest
            count += 1
            table[slot] = count
        codes[np.uintp(i)] = table[slot] - 1
        if count >= most:
            return i + 1, count
    return len(words), count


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
