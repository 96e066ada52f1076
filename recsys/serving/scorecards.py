"""From a request to a scorecard."""

import json
import math
import time
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.engine import filters
from recsys.engine.compiled import Ints
from recsys.engine.filters import Filter, Name
from recsys.engine.part import Ranking
from recsys.engine.query import Query
from recsys.recommenders import filter_names
from recsys.recommenders.shelf import value_of
from recsys.serving import cursors, visitors
from recsys.serving.live import Live, open_recommender
from recsys.serving.shapes import Entry, Scorecard, ScorecardRequest
from recsys.serving.visitors import Visitor


@dataclass(frozen=True)
class Page:
    query: Query
    ranking: Ranking
    variants: Ints  # Shelf rows.
    has_more: bool


class Lister:
    """One request, checked and ready to be answered for any number of visitors."""

    def __init__(self, live: Live, request: ScorecardRequest) -> None:
        self.live, self.request, self.edition = live, request, live.edition
        shelf, version = self.edition.shelf, live.recommender.current
        self.rules: list[Filter] = []
        category = live.values["category"] and f"{json.dumps(live.values['category'])} in categories"
        with filter_names.refusing():
            for text in (version.filter, category, request.filter):
                if text and not text.isspace():
                    self.rules.append(filters.parse(text))
                    filter_names.verify(self.rules[-1], shelf, version.verified_names)
        self.anchors = self.edition.products_of(request.items)
        self.shown = cursors.read(request.cursor) if request.cursor else np.empty(0, np.int64)
        shown_rows = shelf.rows_of(self.shown)
        self.excluded = np.append(
            self.edition.products_of(request.exclude), self.edition.product[shown_rows[shown_rows >= 0]]
        )
        # By the hour, so that an export and the API agree.
        self.now = float(self.edition.artifact.reading.clock.read(np.array([math.floor(time.time() / 3600) / 24]))[0])

    def page(self, visitor: Visitor) -> Page:
        edition, settings, limit = self.edition, self.live.values, self.request.limit
        with filter_names.refusing():
            offer = edition.offer(self.rules, self._filter_values(visitor))
        offered = offer.allowed
        if len(self.excluded):
            offered = offered.copy()
            offered[self.excluded] = False
        now = max(self.now, edition.artifact.reading.clock.end, *visitor.history.time[-1:])
        attributes = {**self.request.context, **visitor.attributes}
        query = Query(now, visitor.history, self.anchors, visitor.row, attributes)
        pipeline = edition.artifact.pipeline
        ranking = pipeline.recommend(query, offered, limit + 1, repeats=settings["repeats"], pad=settings["pad"])
        return Page(query, ranking.at(slice(limit)), offer.variant[ranking.items[:limit]], len(ranking.items) > limit)

    def _filter_values(self, visitor: Visitor) -> dict[Name, Any]:
        values = {}
        for name in (name for rule in self.rules for name in rule.names):
            if name.scope == "context" and name.name in self.request.context:
                values[name] = self.request.context[name.name]
            elif name.scope == "customer":
                values[name] = visitor.user if name.name == "id" else visitor.attributes.get(name.name)
            elif name.scope == "viewed":
                values[name] = self._viewed(name.name)
        return values

    def _viewed(self, name: str) -> Any:
        """Of the first of the request's items that is known."""
        shelf = self.edition.shelf
        for ref in self.request.items:
            if ref in shelf.row_of:
                return value_of(shelf.records[shelf.meant[shelf.row_of[ref]]], name)
            for product in self.edition.products_of([ref]).tolist():
                return (record := self.edition.record_of(product)) and value_of(dict(record), name)
        return None

    def entries(self, page: Page) -> list[Entry]:
        records = self.edition.shelf.records
        explained = self.edition.artifact.pipeline.explain(page.query, page.ranking)
        entries = []
        for at, (row, score) in enumerate(zip(page.variants.tolist(), page.ranking.scores.tolist(), strict=True)):
            source, reason = explained[at]
            cause = self.edition.record_of(reason.item) if reason.item >= 0 else None
            text = reason.text.replace("{item}", (cause["title"] or cause["ref"]) if cause else "your earlier choices")
            rank = len(self.shown) + at + 1
            entries.append(Entry(item=records[row]["ref"], rank=rank, score=rounded(score), source=source, reason=text))
        return entries

    def cursor(self, page: Page) -> str | None:
        shown = np.append(self.shown, self.edition.shelf.ids[page.variants])
        return cursors.write(shown) if page.has_more and len(shown) < cursors.MAX_SHOWN else None


def rounded(score: float) -> float:
    return float(f"{score:.6g}")


def scorecard(name: str, request: ScorecardRequest) -> Scorecard:
    live = open_recommender(name)
    lister = Lister(live, request)
    page = lister.page(visitors.find(live, request.user, request.session))
    return Scorecard(id=uuid.uuid4().hex, items=lister.entries(page), next=lister.cursor(page))
