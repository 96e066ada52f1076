"""A recommender as a process holds it in memory, and how that stays current."""

import logging
import time
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

import numpy as np

from recsys.catalog.models import CatalogState, Event
from recsys.engine.cuts import Cut
from recsys.engine.plan import TOP_SELLERS
from recsys.recommenders import artifacts, builds, services, templates, training_data
from recsys.recommenders.models import Build, Recommender, Version
from recsys.recommenders.shelf import Shelf, current_shelf
from recsys.serving.edition import Edition
from recsys.serving.offers import Terms
from tenants.lookups import Lookup
from tenants.memory import Kept, Lease

log = logging.getLogger(__name__)
TRUSTED_SECONDS: Final = 0.02  # How long another process's change to items, rules or builds can go unseen.
_STAND_IN_EVENTS: Final = 20_000
_STAMP: Final = Lookup(
    "SELECT r.version_id, r.live_build_id, t.time_zone, t.currency,"
    " coalesce(s.items_revision, 0), coalesce(s.rewrite_revision, 0),"
    " coalesce((SELECT revision FROM serving_steering WHERE tenant_id = $1), 0), coalesce(s.revision, 0)"
    " FROM recommenders_recommender r JOIN tenants_tenant t ON t.id = r.tenant_id"
    " LEFT JOIN catalog_catalogstate s ON s.tenant_id = r.tenant_id WHERE r.tenant_id = $1 AND r.name = $2"
)


class Stamp(NamedTuple):
    version_id: int
    build_id: int | None
    time_zone: str
    currency: str
    items_revision: int
    rewrite_revision: int
    steering: int  # See `steering`.
    revision: int


@dataclass
class Live:
    """A recommender, as of one moment."""

    recommender: Recommender
    stamp: Stamp
    lease: Lease
    terms: Terms
    stands_in_until: float | None  # While no build can be served: until when its top sellers will do.
    long_tails: dict[str, Any] = field(default_factory=dict)  # See `visitors`.
    _hour: tuple[float, float] = (0, 0)

    @property
    def edition(self) -> Edition:
        return self.terms.edition

    @property
    def build_id(self) -> int | None:
        return self.recommender.live_build_id if self.stands_in_until is None else None

    @property
    def held_revision(self) -> int:
        """Up to which the artifact's histories can be trusted: not at all, if stored events have changed since."""
        revision = self.edition.artifact.revision
        return revision if self.stamp.rewrite_revision <= revision else 0

    def now(self) -> float:
        """On the shop's clock, and by the hour, so that an export and the API agree."""
        if (hour := time.time() // 3600) != self._hour[0]:
            clock = self.edition.artifact.reading.clock
            self._hour = hour, max(float(clock.read(np.array([hour / 24]))[0]), clock.end)
        return self._hour[1]

    def drafted(self, version: Version) -> "Live":
        """With an unsaved version's filter, rules and live settings, on the build that is live."""
        terms = Terms(self.edition, version, self.stamp.time_zone)
        return Live(self.recommender, self.stamp, self.lease, terms, self.stands_in_until)

    def _is_as_of(self, stamp: Stamp) -> bool:
        # Events are read at each request, so only a stand-in's top sellers depend on the revision.
        if self.stands_in_until is None or time.monotonic() < self.stands_in_until:
            return stamp[:-1] == self.stamp[:-1]
        return stamp == self.stamp


_lives: Kept[Live] = Kept(2000)


def open_recommender(name: str, *, recheck: bool = False) -> Live:
    if not recheck and (live := _lives.peek(name)) and live.lease.holds():
        return live
    return _lives.renew(name, lambda kept: _renewed(name, kept))


def _renewed(name: str, kept: Live | None) -> Live:
    lease = Lease(TRUSTED_SECONDS)
    if not (found := _STAMP(name)):
        raise services.missing(name)
    stamp = Stamp(*found[0])
    if kept and kept._is_as_of(stamp):
        kept.lease = lease
        return kept
    recommender = kept.recommender if kept and kept.stamp[:2] == stamp[:2] else services.get(name)
    shelf = current_shelf(CatalogState(items_revision=stamp.items_revision, rewrite_revision=stamp.rewrite_revision))
    stands_in_until = None
    if kept and kept.build_id and kept.build_id == recommender.live_build_id:
        edition = kept.edition.on(shelf)
    elif artifact := _load(recommender):
        edition = Edition(artifact, shelf)
    else:
        artifact, is_busy = _top_sellers(recommender, shelf)
        edition, stands_in_until = Edition(artifact, shelf), time.monotonic() + 60 * is_busy
    return Live(recommender, stamp, lease, Terms(edition, recommender.current, stamp.time_zone), stands_in_until)


def _load(recommender: Recommender) -> artifacts.Artifact | None:
    if recommender.live_build is None:
        return None
    try:
        return artifacts.load(recommender.pk, recommender.live_build.artifact)
    except artifacts.Unreadable as error:
        log.error("Build %s cannot be opened (%s). Serving top sellers.", recommender.live_build_id, error)
        if not recommender.builds.filter(state__in=Build.UNFINISHED).exists():
            builds.request(recommender, actor="server")
        return None


def _top_sellers(recommender: Recommender, shelf: Shelf) -> tuple[artifacts.Artifact, bool]:
    """Stands in until a build is live. It holds no histories, so all of a customer's events are read live.

    Also returns whether there are so many events that one more is no cause to count them all again.
    """
    template = templates.declaration(recommender.current.template.source)
    values, latest = template.values(recommender.current.settings), Event.objects.order_by("-id")[:_STAND_IN_EVENTS]
    snapshot = training_data.load(CatalogState(), shelf, values["goal"], only=latest)
    plan = template.plan(values).serving(TOP_SELLERS)
    return artifacts.Artifact.of(snapshot, plan, Cut(snapshot.data).arrays(plan)), len(snapshot.data.order) > 1000
