"""The shelf as models see it, and which of its rows a template may offer."""

import math
from collections.abc import Mapping
from datetime import date, datetime
from functools import cache, cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from recsys.engine.columns import number_of
from recsys.engine.compiled import Bools, Doubles
from recsys.engine.stock import ARRIVES, BACKORDERED, Stock, day_of
from recsys.engine.values import key_of
from recsys.serving.edition import Edition
from tenants.errors import Refused, did_you_mean


def today(time_zone: str) -> date:
    return datetime.now(ZoneInfo(time_zone)).date()


class Stockroom:
    """One edition on one day."""

    def __init__(self, edition: Edition, day: date) -> None:
        self.edition, self.day = edition, day
        self._rows = np.where(edition.on_sale_as >= 0, edition.on_sale_as, edition.described_by)
        in_stock = edition.best_variants(self.in_stock) >= 0
        self.stock = Stock(edition.on_sale_as >= 0, in_stock, cache(self._numbers), self._described)

    @cached_property
    def _days_to_come(self) -> Doubles:
        """By shelf row. NaN without a date, and from that date on."""
        column = self.edition.column(ARRIVES)
        days = np.full(len(self.edition.product), np.nan)
        days[column.rows] = np.array([day_of(key) - self.day.toordinal() for key in column.keys])[column.codes]
        return np.where(days > 0, days, np.nan)

    @cached_property
    def in_stock(self) -> Bools:
        backordered = self.edition.column(BACKORDERED).having(["true"])
        return np.asarray(self.edition.shelf.offered & ~backordered & np.isnan(self._days_to_come))

    def arriving(self, within_days: float) -> Bools:
        """Those with a date need not be available yet. Without one, a back order that can be placed is on its way."""
        shelf, days = self.edition.shelf, self._days_to_come
        dated = (days <= within_days) & (shelf.meant == np.arange(len(days))) & ~shelf.names_a_group
        return np.asarray(dated | (shelf.offered & ~self.in_stock & np.isnan(days)))

    def _numbers(self, name: str) -> Doubles:
        if name == ARRIVES:
            soonest = np.full(self.edition.size, np.nan)
            np.fmin.at(soonest, self.edition.product, self._days_to_come)
            return soonest
        return np.append(self.edition.column(name).numbers, np.nan)[self._rows]

    def _described(self, product: int) -> Mapping[str, Any]:
        if (row := self._rows.item(product)) < 0:
            return {}
        record = self.edition.shelf.records[row]
        return {key_of(name): value for name, value in record["attributes"].items()} | {"price": record["price"]}

    def as_stated(self, context: Mapping[str, Any], candidates: Bools | None) -> Stock:
        """With the request's `VARIABLE.ITEM` values. Its candidates are all that there is to choose from."""
        edition, stated = self.edition, dict[int, dict[str, Any]]()
        for key, value in context.items():
            name, dot, ref = key.partition(".")
            if not dot:
                continue
            if not len(products := edition.products_of([ref])):
                message = f"In {key!r}, no item has the id {ref!r}.{did_you_mean(ref, edition.shelf.row_of)}"
                raise Refused("invalid", message, field=f"context.{key}")
            if key_of(name) == "price" and value is not None and not 0 <= number_of(value) < math.inf:
                raise Refused("invalid", f"{key} must be a number, such as 7.5.", field=f"context.{key}")
            stated.setdefault(products.item(0), {})[key_of(name)] = value
        stock = self.stock
        if candidates is not None:
            stock = stock._replace(on_sale=edition.best_variants(candidates & edition.shelf.offered) >= 0)
        return stock._replace(described=lambda product: {**self._described(product), **stated.get(product, {})})
