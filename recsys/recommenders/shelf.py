"""A tenant's items as they are now, held in memory and caught up by revision."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Final

import numpy as np
import pyarrow as pa

from recsys.catalog import records, times
from recsys.catalog.models import CatalogState, Item
from recsys.catalog.records import Record
from recsys.engine.columns import Column
from recsys.engine.compiled import Bools, Ints
from tenants import bulk
from tenants.memory import Kept

FIELDS: Final = ("id", "title", "group", "price", "available", "categories", "url", "image")
_READ: Final = pa.schema([*records.ITEM_FIELDS, *((name, pa.int64()) for name in ("id", "stands_for", "seen"))])
_ROW: Final = np.dtype(
    [("id", "i8"), ("stands_for", "i8"), ("seen", "i8"), ("key", "i4"), ("available", "?"), ("origin", "U1")]
)
_STILL_SELLING: Final = 90 * times.DAY


def value_of(record: Record, name: str) -> Any:
    return record["ref" if name == "id" else name] if name in FIELDS else record["attributes"].get(name)


class Shelf:
    """One row a variant, in order of arrival. A shelf never changes, so threads may share it."""

    def __init__(self) -> None:
        self.revision = -1
        self.records: list[Record] = []
        self.row_of: dict[str, int] = {}
        self.keys: dict[str, int] = {}  # A product's key is its group, or the id of an item without one.
        self.attribute_counts: Counter[str] = Counter()
        self._rows = np.empty(0, _ROW)
        self._columns: dict[str, Column] = {}

    def caught_up(self, state: CatalogState) -> "Shelf":
        revision = max(state.items_revision, state.rewrite_revision)
        if revision <= self.revision:
            return self
        base = self
        if state.rewrite_revision > self.revision >= 0:  # A refund is a rewrite too, and removes no item.
            stored = bulk.read(Item.objects.all(), pa.schema({"id": pa.int64()}))["id"].to_numpy()
            base = self if np.isin(self.ids, stored).all() else Shelf()
        changed = bulk.read(Item.objects.filter(revision__gt=base.revision), _READ).sort_by("id")
        return base._with(records.decode(changed), revision)

    def _with(self, changed: Sequence[Record], revision: int) -> "Shelf":
        new = Shelf()
        new.revision = revision
        new.records, new.row_of, new.keys = copy(self.records), copy(self.row_of), copy(self.keys)
        new.attribute_counts = copy(self.attribute_counts)
        rows = [new.row_of.setdefault(record["ref"], len(new.row_of)) for record in changed]
        for row, record in zip(rows, changed, strict=True):
            if row < len(new.records):
                new.attribute_counts.subtract(new.records[row]["attributes"].keys())
            new.records[row : row + 1] = [record]
        new.attribute_counts.update(name for record in changed for name in record["attributes"])
        new._rows = np.append(self._rows, np.zeros(len(new.records) - len(self.records), _ROW))
        new._rows[rows] = np.array([new._summary(record) for record in changed], _ROW)
        for name, column in list(self._columns.items()):
            new._columns[name] = column.with_values(rows, [value_of(each, name) for each in changed], len(new.records))
        return new

    def _summary(self, record: Record) -> tuple[Any, ...]:
        key = self.keys.setdefault(record["group"] or record["ref"], len(self.keys))
        origin = {Item.Origin.CATALOG: "c", Item.Origin.EVENTS: "e"}.get(record["origin"], "")
        return record["id"], record["stands_for"] or 0, record["seen"] or 0, key, record["available"], origin

    @cached_property
    def ids(self) -> np.ndarray:
        return np.ascontiguousarray(self._rows["id"])

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """From database ids; -1 for one that is not here."""
        return positions(self.ids, ids)

    @cached_property
    def meant(self) -> np.ndarray:
        """By row: the row that it stands for, or itself."""
        target = self.rows_of(self._rows["stands_for"])
        return np.where(target >= 0, target, np.arange(len(target)))

    @cached_property
    def key(self) -> Ints:
        return self._rows["key"][self.meant]

    @cached_property
    def names_a_group(self) -> Bools:
        """An event may name a whole group. That row is no variant to show."""
        rows, own = self._rows, self._rows["stands_for"] == 0
        variants = np.bincount(rows["key"][own], minlength=len(self.keys))
        return np.asarray(own & (rows["origin"] == "e") & (variants[rows["key"]] > 1))

    def ref_for(self, name: str) -> str | None:
        """The id itself if an item has it, else that of the first variant of the group."""
        if name in self.row_of:
            return name
        rows = np.flatnonzero(self.key == self.keys.get(name, -1))
        return self.records[rows[0]]["ref"] if len(rows) else None

    @cached_property
    def offered(self) -> Bools:
        """Items known only from events are offered until the shop's catalogue outnumbers those still selling.

        From then on, an item that the catalogue lacks is taken to be withdrawn.
        """
        rows = self._rows
        own = rows["stands_for"] == 0
        listed, unlisted = own & (rows["origin"] == "c"), own & (rows["origin"] == "e")
        selling = unlisted & ~self.names_a_group & (rows["seen"] >= rows["seen"].max(initial=0) - _STILL_SELLING)
        withdrawn = unlisted if np.count_nonzero(listed) > np.count_nonzero(selling) else self.names_a_group
        return np.asarray(own & rows["available"] & ~withdrawn)

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = Column.of(name, [value_of(record, name) for record in self.records])
        return self._columns[name]

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset((*FIELDS, *+self.attribute_counts))


_shelves: Kept[Shelf] = Kept(1000)


def current_shelf(state: CatalogState) -> Shelf:
    """The one that this process keeps for the tenant."""
    return _shelves.renew(None, lambda kept: (kept or Shelf()).caught_up(state))


def positions(ascending: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted value is, or -1."""
    if not len(ascending):
        return np.full(len(wanted), -1)
    found = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    return np.where(ascending[found] == wanted, found, -1)
