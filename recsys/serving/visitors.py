"""Who is asking: a history from the artifact, joined to the events that have arrived since."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from django.db.models import QuerySet

from recsys.catalog import records, times
from recsys.catalog.models import Customer, Event
from recsys.engine.assembly import EventColumns
from recsys.engine.events import NO_EVENTS, Events
from recsys.serving.live import Live
from tenants import bulk

_PAGE = 5000
_USERS = pa.schema({"id": pa.int64(), "ref": pa.string(), "attributes": pa.string()})
LiveEvent = tuple[int, int, str, int, float | None, float | None]


@dataclass(frozen=True)
class Visitor:
    user: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    history: Events = NO_EVENTS
    row: int = -1  # In the artifact.


def find(live: Live, user: str | None, session: str | None) -> Visitor:
    """A session that has joined a user stands for that user, unless the request names another."""
    refs = [prefix + ref for prefix, ref in ((Customer.USER, user), (Customer.SESSION, session)) if ref]
    found = {row.ref[:2]: row for row in Customer.objects.filter(ref__in=refs)}
    person, visit = found.get(Customer.USER), found.get(Customer.SESSION)
    if visit and visit.alias_of and not user:
        person = Customer.objects.filter(pk=visit.alias_of).first()
    ids = [person.pk, *Customer.objects.filter(alias_of=person.pk).values_list("pk", flat=True)] if person else []
    if visit and not visit.alias_of:
        ids.append(visit.pk)
    fresh = list(_fresh_events(live, ids))
    if person is None:
        return _visitor(live, user, {}, ids, fresh)
    return _visitor(live, person.ref.removeprefix(Customer.USER), person.attributes, ids, fresh)


def everyone(live: Live) -> Iterator[Visitor]:
    users = bulk.read(Customer.objects.filter(ref__startswith=Customer.USER), _USERS).sort_by("id")
    sessions = defaultdict(list)
    for session, joined in Customer.objects.filter(alias_of__isnull=False).values_list("pk", "alias_of"):
        sessions[joined].append(session)
    for start in range(0, users.num_rows, _PAGE):
        page = records.decode(users.slice(start, _PAGE))
        owner = {pk: user["id"] for user in page for pk in (user["id"], *sessions.get(user["id"], ()))}
        fresh, ids = defaultdict(list), list(owner)
        for at in range(0, len(ids), _PAGE):
            for event in _fresh_events(live, ids[at : at + _PAGE]):
                fresh[owner[event[0]]].append(event)
        for user in page:
            own = [user["id"], *sessions.get(user["id"], ())]
            yield _visitor(live, user["ref"].removeprefix(Customer.USER), user["attributes"], own, fresh[user["id"]])


def _held_revision(live: Live) -> int:
    """Up to which the artifact's histories can be trusted: not at all, if stored events have changed since."""
    revision = live.edition.artifact.revision
    return revision if live.state.rewrite_revision <= revision else 0


def _fresh_events(live: Live, ids: Sequence[int]) -> QuerySet[Event, Any]:
    events = Event.objects.filter(customer_id__in=ids, revision__gt=_held_revision(live)).order_by("time", "id")
    events = events if live.state.revision > _held_revision(live) else events.none()
    return events.values_list("customer_id", "item_id", "type", "time", "quantity", "rating")


def _visitor(
    live: Live, user: str | None, attributes: Mapping[str, Any], ids: Sequence[int], fresh: Sequence[LiveEvent]
) -> Visitor:
    edition = live.edition
    rows = [edition.artifact.row_of(pk) for pk in ids]
    parts = [edition.artifact.history(row) for row in rows if row >= 0 and _held_revision(live)]
    if edition.regrouped:
        parts = [part._replace(item=edition.renamed[part.item]) for part in parts]
    if fresh:
        _, item_ids, types, micros, quantity, rating = zip(*fresh, strict=True)
        variant, nobody = edition.shelf.rows_of(np.array(item_ids)), np.full(len(fresh), -1)
        item = np.append(edition.product, -1)[variant]
        days = np.array(micros) / times.DAY
        amounts = np.array(quantity, np.float64), np.array(rating, np.float64)
        columns = EventColumns(nobody, item, np.arange(len(fresh)), types, days, nobody, *amounts)
        parts.append(edition.artifact.reading.events(columns).at(item >= 0))
    history = reduce(Events.followed_by, parts).settled() if parts else NO_EVENTS
    return Visitor(user, attributes, history, rows[0] if rows else -1)
