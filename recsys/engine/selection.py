"""The best few of many scores."""

import numpy as np

from recsys.engine.compiled import Bools, Floats, Ints, Longs, compiled, serving_kernel

_BLOCK = 32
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


@serving_kernel
def top(scores: Floats, allowed: Bools, count: int) -> Ints:
    """Positions of the highest positive scores that are allowed, best first. The earlier of two equals wins."""
    count = min(count, len(scores))
    if count <= 0:
        return np.empty(0, np.int32)
    # Positive floats sort as their bits do, so a score and its position pack into one integer.
    bits = scores.view(np.int32)
    heap = np.zeros(count, np.int64)
    bar = np.int32(0)
    for start in range(0, len(bits), _BLOCK):
        block = bits[start : start + _BLOCK]
        highest = np.int32(0)
        for at in range(len(block)):
            highest = max(highest, block[at])
        if highest > bar:
            for at in range(len(block)):
                if block[at] > bar and allowed[start + at]:
                    _sink(heap, count, (np.int64(block[at]) << 32) | (_LAST - start - at))
                    bar = np.int32(heap[0] >> 32)
    best = np.empty(count, np.int32)
    found = 0
    for size in range(count, 0, -1):
        found += heap[0] != 0
        best[size - 1] = _LAST - (heap[0] & _LAST)
        _sink(heap, size - 1, heap[size - 1])
    return best[:found]
