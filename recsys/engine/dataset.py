"""Everything that a model may learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from recsys.engine.compiled import Bools, Doubles, Floats, Grid, Ints, Longs, compiled
from recsys.engine.events import BOUGHT, STRENGTH, Events, Signal
from recsys.engine.offers.shown import NOT_SHOWN, Shown
from recsys.engine.query import Query
from recsys.engine.selection import top
from recsys.engine.tags import Tagging, tags_of, unit_vectors

Attributes = Mapping[str, Any]


class Vectors(NamedTuple):
    items: Ints  # Ascending: those that have one.
    values: Grid


@dataclass(frozen=True)
class Products:
    """By item index. To models, an item is a product: all the variants of one group."""

    titles: Sequence[str]
    categories: Sequence[Sequence[str]]
    attributes: Sequence[Attributes]
    price: Floats  # NaN where unknown.
    created: Doubles  # When the shop says it listed the item, on the shop's clock. NaN where it does not.
    index: Mapping[str, int]  # From any variant's id.
    # By source: "text/LANGUAGE", "image" or "supplied/SET". A build is given those that its models read.
    vectors: Mapping[str, Vectors] = field(default_factory=dict)

    def has_vectors(self, kind: str) -> bool:
        return any(len(own.items) for source, own in self.vectors.items() if source.startswith(kind))

    @cached_property
    def tagging(self) -> Tagging:
        described = zip(self.titles, self.categories, self.attributes, self.price.tolist(), strict=True)
        return Tagging.of([tags_of(*item) for item in described])

    @cached_property
    def tags(self) -> sp.csr_array:
        return self.tagging.shared()

    @cached_property
    def tag_vectors(self) -> sp.csr_array:
        return unit_vectors(self.tags)


@dataclass(frozen=True)
class Dataset:
    """Events in rows: first one row a customer, then one for each anonymous order."""

    recorded: Events  # Before returns are settled, so that a cut in time knows nothing of later ones.
    offsets: Longs
    order: Ints  # By event; -1 where there is none.
    paid: Floats  # By event, for one unit; NaN where unknown.
    now: float
    n_customers: int
    products: Products
    customer_attributes: Mapping[int, Attributes]
    customer_index: Mapping[str, int]
    top_rating: float = 5.0
    shown: Shown = NOT_SHOWN  # A cut in time leaves it whole.
    complete: bool = True  # False once cut back in time.
    _matrices: dict[tuple[Any, ...], sp.csr_array] = field(default_factory=dict, init=False, compare=False)

    @property
    def n_items(self) -> int:
        return len(self.products.price)

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def events(self) -> Events:
        return self.recorded.settled(self.offsets)

    @cached_property
    def row(self) -> Ints:
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def age(self) -> Doubles:
        return self.now - self.recorded.time

    @cached_property
    def bought(self) -> Bools:
        return self.events.kind == BOUGHT

    @cached_property
    def first_seen(self) -> Doubles:
        """By item: its listing or else its first event. Infinite where there is neither."""
        first = np.full(self.n_items, np.inf)
        np.minimum.at(first, self.recorded.item, self.recorded.time)
        return np.fmin(first, self.products.created)

    @cached_property
    def known(self) -> Bools:
        """The items that could have been offered at `now`."""
        return np.ones(self.n_items, bool) if self.complete else self.first_seen <= self.now

    @cached_property
    def basket(self) -> Ints:
        """By event, ascending: an order, or else all that one customer did in one day."""
        day = np.floor(self.recorded.time)
        starts = (np.diff(self.row, prepend=-1) != 0) | (np.diff(self.order, prepend=-2) != 0)
        starts |= (self.order < 0) & (np.diff(day, prepend=np.nan) != 0)
        return (np.cumsum(starts) - 1).astype(np.int32)

    def pairs(self, where: np.ndarray | slice = slice(None)) -> Longs:
        """For those events, a number that is equal for one row and one item."""
        return self.row[where].astype(np.int64) * self.n_items + self.recorded.item[where]

    def moments(self) -> Longs:
        """By event, ascending: equal for what one row did at one time."""
        return np.cumsum((np.diff(self.recorded.time, prepend=np.nan) != 0) | (np.diff(self.row, prepend=-1) != 0))

    def where(self, keep: Bools) -> "Dataset":
        offsets = np.append(0, np.cumsum(keep))[self.offsets]
        return replace(
            self, recorded=self.recorded.at(keep), order=self.order[keep], paid=self.paid[keep], offsets=offsets
        )

    def until(self, time: float) -> "Dataset":
        return replace(self.where(self.recorded.time <= time), now=time, complete=False)

    def latest(self, days: float | None) -> "Dataset":
        return self if days is None or self.age.max(initial=0) <= days else self.where(self.age <= days)

    def history(self, row: int) -> Events:
        return self.events.at(slice(self.offsets[row], self.offsets[row + 1]))

    def query(self, row: int) -> Query:
        return Query(self.now, self.history(row), customer=row, attributes=self.customer_attributes.get(row))

    def weights(self, signal: Signal, half_life_days: float | None = None) -> Floats:
        """By event: its kind's strength, faded by age."""
        strength = STRENGTH[signal][self.events.kind]
        return strength if half_life_days is None else strength * np.exp2(self.age / -half_life_days, dtype=np.float32)

    def matrix(
        self, signal: Signal, half_life_days: float | None = None, *, baskets: bool = False, longest: int = 2000
    ) -> sp.csr_array:
        """Rows (or baskets) by items. With a half-life repeats add up, damped; with none, an item counts once.

        A row keeps its `longest` latest items, since pairing them costs the square of their number. Do not change it.
        """
        key = (signal, half_life_days, baskets, longest)
        if key not in self._matrices:
            offsets = self.offsets
            if baskets:
                offsets = np.append(np.flatnonzero(np.diff(self.basket, prepend=-1)), len(self.basket))
            weights, add = self.weights(signal, half_life_days), half_life_days is not None
            values, items, starts = _gather(offsets, self.events.item, weights, self.n_items, add, longest)
            shape = (len(offsets) - 1, self.n_items)
            self._matrices[key] = sp.csr_array((np.log1p(values) if add else values, items, starts), shape)
        return self._matrices[key]

    def busiest(self, signal: Signal, half_life_days: float | None, count: int) -> tuple[Ints, sp.csr_array]:
        """That many items, ascending, and their columns of `matrix`."""
        matrix = self.matrix(signal, half_life_days)
        items = np.sort(top(matrix.sum(axis=0), np.ones(self.n_items, bool), count))
        return items, matrix[:, items]


@compiled
def _gather(
    offsets: Longs, item: Ints, weight: Floats, n_items: int, add: bool, longest: int
) -> tuple[Floats, Ints, Ints]:
    values, items = np.zeros(len(item), np.float32), np.empty(len(item), np.int32)
    starts = np.zeros(len(offsets), np.int32)
    place = np.zeros(n_items, np.int64)  # Where an item last went, plus one.
    count = 0
    for row in range(len(offsets) - 1):
        for at in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            if weight[at] < 1e-6:
                continue
            if place[item[at]] <= starts[row]:
                if count - starts[row] == longest:
                    continue
                items[count] = item[at]
                count += 1
                place[item[at]] = count
            cell = place[item[at]] - 1
            values[cell] = values[cell] + weight[at] if add else max(values[cell], weight[at])
        starts[row + 1] = count
    return values[:count], items[:count], starts
