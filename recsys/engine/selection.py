"""The best few of many scores."""

import numpy as np

from recsys.engine.compiled import Bools, Floats, Ints, Longs, compiled, serving_kernel

_BLOCK = 32
_STRIDE = 13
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
def _collect(bits: Ints, allowed: Bools, heap: Longs, bar: np.int32) -> None:
    """Into an empty heap, the best of those above the bar. A score and its position pack into one integer."""
    for start in range(0, len(bits), _BLOCK):
        block = bits[start : start + _BLOCK]
        highest = np.int32(0)
        for at in range(len(block)):
            highest = max(highest, block[at])
        if highest > bar:
            for at in range(len(block)):
                if block[at] > bar and allowed[start + at]:
                    _sink(heap, len(heap), (np.int64(block[at]) << 32) | (_LAST - start - at))
                    bar = max(bar, np.int32(heap[0] >> 32))


@compiled
def _likely_bar(bits: Ints, allowed: Bools, count: int) -> np.int32:
    """From a sample, a score that somewhat more than `count` should pass."""
    sample = np.zeros(count // _STRIDE * 5 // 4 + 6, np.int64)
    for at in range(0, len(bits), _STRIDE):
        if bits[at] > sample[0] and allowed[at]:
            _sink(sample, len(sample), np.int64(bits[at]))
    return np.int32(sample[0])


@serving_kernel
def top(scores: Floats, allowed: Bools, count: int) -> Ints:
    """Positions of the highest positive scores that are allowed, best first. The earlier of two equals wins."""
    count = min(count, len(scores))
    if count <= 0:
        return np.empty(0, np.int32)
    bits = scores.view(np.int32)  # Positive floats sort as their bits do.
    heap = np.zeros(count, np.int64)
    bar = _likely_bar(bits, allowed, count) if 4 * _STRIDE <= count <= len(scores) // 4 else np.int32(0)
    _collect(bits, allowed, heap, bar)
    if bar and not heap[0]:
        heap = np.zeros(count, np.int64)
        _collect(bits, allowed, heap, np.int32(0))
    best = np.empty(count, np.int32)
    found = 0
    for size in range(count, 0, -1):
        found += heap[0] != 0
        best[size - 1] = _LAST - (heap[0] & _LAST)
        _sink(heap, size - 1, heap[size - 1])
    return best[:found]
