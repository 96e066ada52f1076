"""A build joined to the shelf as it is now: which of its products may be offered, and as which variant."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Final, NamedTuple

import numpy as np

from recsys.engine.columns import Column
from recsys.engine.compiled import Bools, Ints
from recsys.engine.filters import Filter, Name
from recsys.engine.plan import TOP_SELLERS
from recsys.engine.query import Query
from recsys.recommenders.artifacts import Artifact
from recsys.recommenders.filter_names import SALES_RANK
from recsys.recommenders.shelf import Shelf

_KEPT_OFFERS: Final = 32


class Offer(NamedTuple):
    """By product."""

    allowed: Bools
    variant: Ints  # The shelf row to show: the best-selling variant that passes.


class Edition:
    """Products below `built` are the artifact's. Those from `built` on have arrived since."""

    def __init__(self, artifact: Artifact, shelf: Shelf) -> None:
        self.artifact, self.shelf, self.built = artifact, shelf, artifact.pipeline.n_items
        rows = shelf.rows_of(artifact.arrays["item_ids"])
        rows, product, sales = (
            each[rows >= 0] for each in (rows, artifact.arrays["item_product"], artifact.arrays["item_sales"])
        )
        self.renamed, self.product_of_key = _match(self.built, len(shelf.keys), shelf.key[rows], product)
        self.regrouped = bool((self.renamed != np.arange(self.built)).any())
        in_use = np.bincount(shelf.key, minlength=len(shelf.keys)) > 0
        new = np.flatnonzero((self.product_of_key < 0) & in_use)
        self.product_of_key[new] = self.built + np.arange(len(new))
        self.size = self.built + len(new)
        self.product: Ints = self.product_of_key[shelf.key]
        merit = np.zeros(len(shelf.records))
        merit[rows] = sales
        self._best_last = np.argsort(-merit, kind="stable")[::-1].astype(np.int32)
        self._offers: dict[Any, Offer] = {}

    def products_of(self, refs: Sequence[str]) -> Ints:
        """From items' ids or groups. Unknown ones are left out: a page may show an item that Reco has not heard of."""
        row_of, keys = self.shelf.row_of, self.shelf.keys
        found = (
            self.product[row_of[ref]] if ref in row_of else self.product_of_key[keys[ref]] if ref in keys else -1
            for ref in refs
        )
        return np.array([product for product in dict.fromkeys(found) if product >= 0], np.int32)

    def offer(self, rules: Sequence[Filter], values: Mapping[Name, Any]) -> Offer:
        key = (*(rule.text for rule in rules), repr(values))
        if (found := self._offers.get(key)) is None:
            passing = self.shelf.offered
            for rule in rules:
                passing = passing & rule.matches(self._column, values)
            found = self._by_product(passing)
            if len(self._offers) >= _KEPT_OFFERS:
                self._offers = {}
            self._offers[key] = found
        return found

    def _by_product(self, passing: Bools) -> Offer:
        rows = self._best_last[passing[self._best_last]]
        variant = np.full(self.size, -1, np.int32)
        variant[self.product[rows]] = rows
        return Offer(variant >= 0, variant)

    @cached_property
    def _described_by(self) -> Ints:
        return self._by_product(self.shelf.meant == np.arange(len(self.product))).variant

    def record_of(self, product: int) -> Mapping[str, Any] | None:
        row = self._described_by[product]
        return self.shelf.records[row] if row >= 0 else None

    def _column(self, name: str) -> Column:
        return self._sales_rank if name == SALES_RANK and name not in self.shelf.names else self.shelf.column(name)

    @cached_property
    def _sales_rank(self) -> Column:
        offered = self._by_product(self.shelf.offered).allowed
        ranked = (
            self.artifact.pipeline.parts[TOP_SELLERS].rank(Query(0), offered[: self.built].copy(), self.built).items
        )
        rank = np.full(self.size, self.size + 1)
        rank[ranked] = np.arange(1, len(ranked) + 1)
        return Column.of(SALES_RANK, rank[self.product].tolist())


def _match(built: int, n_keys: int, key: np.ndarray, product: np.ndarray) -> tuple[Ints, Ints]:
    """Each built product's present number, and each key's (-1 if new), from the pairs of variants in both.

    Products that have been grouped since the build become one. Those split since stay one until the next build.
    """
    renamed, of_key = np.arange(built, dtype=np.int32), np.full(n_keys, built, np.int32)
    while True:
        np.minimum.at(of_key, key, renamed[product])
        if (renamed[product] == of_key[key]).all():
            return renamed, np.where(of_key < built, of_key, np.int32(-1))
        np.minimum.at(renamed, product, of_key[key])
