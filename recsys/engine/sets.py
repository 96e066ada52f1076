"""For each item, the small sets that it is really ordered in: whole sets are counted, not only their pairs."""

from typing import Final, NamedTuple

import numpy as np
import scipy.sparse as sp

from recsys.engine.compiled import Bytes, Doubles, Ints, compiled

SLOW, MIDDLING, STRONG = range(3)
_PARTNERS: Final = 10  # Of an item. Every subset of them is counted.
_KEPT: Final = 12  # Sets for an item, so that one is left when others are broken by stock or a filter.
_GROWTH: Final = 3.0  # An item joins a set if it is in about one of this many of the set's orders.
_LEAST_LIFT: Final = 1.2


class Sets(NamedTuple):
    """Item by item, best first. A row of `members` starts with the item, and is filled up with -1."""

    members: np.ndarray
    orders: Ints
    scores: Doubles


def paces(sales: np.ndarray) -> Bytes:
    """Strong sellers make the first half of sales. Slow movers make the last fifth, and sell below the average."""
    by_sales = np.argsort(-sales, kind="stable")
    before = np.empty(len(sales))
    before[by_sales] = (np.cumsum(sales[by_sales]) - sales[by_sales]) / max(sales.sum(), 1e-9)
    is_slow = (before + sales / max(sales.sum(), 1e-9) / 2 >= 0.8) & (sales * np.count_nonzero(sales) < sales.sum())
    return np.where(is_slow, SLOW, np.where(before < 0.5, STRONG, MIDDLING)).astype(np.int8)


def find(baskets: sp.csr_array, size: int, least_orders: int, pace: Bytes | None) -> Sets:
    """With `pace`, only sets that hold both a slow mover and a strong seller."""
    by_item = baskets.T.tocsr()
    indexes = (each.astype(np.int32) for each in (baskets.indptr, baskets.indices, by_item.indptr, by_item.indices))
    given = np.full(baskets.shape[1], MIDDLING, np.int8) if pace is None else pace
    return Sets(*_find(*indexes, size, least_orders, given, pace is not None))


@compiled
def _partners(
    item: int, met: Ints, together: Ints, sold: Ints, total: int, least: int, pace: Bytes, mixed: bool
) -> Ints:
    """Those that share more orders with it than luck would give, among as many items as it has met."""
    evidence = np.zeros(len(met))
    for at, other in enumerate(met):
        seen, expected = together[other], sold[item] / total * sold[other]
        if other != item and seen >= least and seen >= _LEAST_LIFT * expected:
            evidence[at] = seen * np.log(seen / expected) - seen + expected - np.log(len(met))
    # Where paces must mix, half of the places are for the pace that the item lacks.
    found, others, lacking = np.empty(_PARTNERS, np.int32), 0, STRONG if pace[item] == SLOW else SLOW
    count = 0
    for at in np.argsort(-evidence, kind="mergesort"):
        if evidence[at] <= 0 or count == _PARTNERS:
            break
        others += pace[met[at]] != lacking
        if not mixed or pace[met[at]] == lacking or others <= _PARTNERS // 2:
            found[count] = met[at]
            count += 1
    return found[:count]


@compiled
def _find(
    bounds: Ints, items: Ints, item_bounds: Ints, orders: Ints, size: int, least: int, pace: Bytes, mixed: bool
) -> tuple[np.ndarray, Ints, Doubles]:
    sold, total = np.diff(item_bounds), len(bounds) - 1
    room = _KEPT * np.count_nonzero(sold >= least)
    members, counts, scores = np.full((room, size), -1, np.int32), np.zeros(room, np.int32), np.zeros(room)
    together, met, bit = np.zeros(len(sold), np.int32), np.empty(len(sold), np.int32), np.zeros(len(sold), np.int32)
    filled = 0
    for item in np.flatnonzero(sold >= least):
        own, n_met = orders[item_bounds[item] : item_bounds[item + 1]], 0
        for order in own:
            for other in items[bounds[order] : bounds[order + 1]]:
                if not together[other]:
                    met[n_met] = other
                    n_met += 1
                together[other] += 1
        partners = _partners(item, met[:n_met], together, sold, total, least, pace, mixed)
        lifts = together[partners] / sold[partners] * total / sold[item]
        together[met[:n_met]] = 0

        # By subset of the partners, as bits: the orders with just those, and then the orders with at least those.
        holding = np.zeros(2 ** len(partners), np.int32)
        for at, partner in enumerate(partners):
            bit[partner] = 1 << at
        for order in own:
            subset = 0
            for other in items[bounds[order] : bounds[order + 1]]:
                subset |= bit[other]
            holding[subset] += 1
        bit[partners] = 0
        for at in range(len(partners)):
            for subset in range(len(holding)):
                if not subset >> at & 1:
                    holding[subset] += holding[subset | 1 << at]

        worth = np.zeros(len(holding))
        for subset in np.flatnonzero(holding >= least)[1:]:
            count, weakest, slowest, strongest = 1, np.inf, pace[item], pace[item]
            for at, partner in enumerate(partners):
                if subset >> at & 1:
                    count, weakest = count + 1, min(weakest, lifts[at])
                    slowest, strongest = min(slowest, pace[partner]), max(strongest, pace[partner])
            if count <= size and (not mixed or (slowest == SLOW and strongest == STRONG)):
                worth[subset] = holding[subset] * np.log(weakest) * _GROWTH ** (count - 2)
        for subset in np.argsort(-worth, kind="mergesort")[: min(_KEPT, np.count_nonzero(worth))]:
            members[filled, 0], counts[filled], scores[filled], count = item, holding[subset], worth[subset], 1
            for at, partner in enumerate(partners):
                if subset >> at & 1:
                    members[filled, count] = partner
                    count += 1
            filled += 1
    return members[:filled], counts[:filled], scores[:filled]
