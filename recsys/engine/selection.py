"""The best few of many scores."""

import numpy as np

from recsys.engine.compiled import Bools, Floats, Ints, Longs, compiled, serving_kernel

_BLOCK = 32
_STRIDE = 13
_FEW = 640  # Up to this many, comparing every pair is quicker than a heap: it has no branches.
_LAST = 0x7FFFFFFF


@compiled
def _sink(heap: Longs, size: int, key: np.int64) -> None:
    """Replaces the root of a min-heap."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = key


@compiled
def _collect(bits: Ints, allowed: Bools, heap: Longs) -> None:
    """The best, into an empty heap. A score and its position pack into one integer."""
    bar = np.int32(0)
    for start in range(0, len(bits), _BLOCK):
        block = bits[start : start + _BLOCK]
        highest = np.int32(0)
        for at in range(len(block)):
            highest = max(highest, block[at])
        if highest > bar:
            for at in range(len(block)):
                if block[at] > bar and allowed[start + at]:
                    _sink(heap, len(heap), (np.int64(block[at]) << 32) | (_LAST - start - at))
                    bar = np.int32(heap[0] >> 32)


@compiled
def _likely_bar(bits: Ints, allowed: Bools, count: int) -> np.int32:
    """From a sample, a score that somewhat more than `count` should pass."""
    sample = np.zeros(count // _STRIDE * 5 // 4 + 6, np.int64)
    for at in range(0, len(bits), _STRIDE):
        if bits[at] > sample[0] and allowed[at]:
            _sink(sample, len(sample), np.int64(bits[at]))
    return np.int32(max(sample[0] - 1, 0))  # Its equals pass too: descriptions often tie.


@compiled
def _few_above(bits: Ints, allowed: Bools, bar: np.int32) -> Ints:
    """Positions above the bar, in order. It gives up on finding more than `_FEW`."""
    found, count = np.empty(_FEW + _BLOCK + 1, np.int32), 0
    for start in range(0, len(bits), _BLOCK):
        block = bits[start : start + _BLOCK]
        highest = np.int32(0)
        for at in range(len(block)):
            highest = max(highest, block[at])
        if highest > bar:
            flags = allowed[start : start + _BLOCK]
            for at in range(len(block)):
                found[np.uint32(count)] = start + at
                count += (block[at] > bar) & flags[at]
            if count > _FEW:
                break
    return found[:count]


@compiled
def _in_order(bits: Ints, positions: Ints) -> Ints:
    own, ordered = np.empty(len(positions), np.int32), np.empty(len(positions), np.int32)
    taken = np.zeros(len(positions), np.int32)  # By place: how many equals have gone there.
    for at in range(len(own)):
        own[at] = bits[positions[at]]
    for at in range(len(own)):
        score, place = own[at], np.int32(0)
        for other in range(len(own)):
            place = np.int32(place + np.int32(own[other] > score))
        ordered[place + taken[place]] = positions[at]
        taken[place] += 1
    return ordered


@serving_kernel
def top(scores: Floats, allowed: Bools, count: int) -> Ints:
    """Positions of the highest positive scores that are allowed, best first. The earlier of two equals wins."""
    count = min(count, len(scores))
    if count <= 0:
        return np.empty(0, np.int32)
    bits = scores.view(np.int32)  # Positive floats sort as their bits do.
    if 2 * _STRIDE <= count <= _FEW // 2 or len(scores) <= 4 * _BLOCK:
        bar = _likely_bar(bits, allowed, count) if len(scores) > 3 * count + _BLOCK * 4 else np.int32(0)
        few = _few_above(bits, allowed, bar)
        if len(few) <= _FEW and (len(few) >= count or not bar):
            return _in_order(bits, few)[:count]
    heap = np.zeros(count, np.int64)
    _collect(bits, allowed, heap)
    best = np.empty(count, np.int32)
    found = 0
    for size in range(count, 0, -1):
        found += heap[0] != 0
        best[size - 1] = _LAST - (heap[0] & _LAST)
        _sink(heap, size - 1, heap[size - 1])
    return best[:found]
