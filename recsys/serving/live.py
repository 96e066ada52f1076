"""What a process keeps in memory between requests, and how it stays current. Every key carries the tenant."""

import logging
from dataclasses import dataclass
from typing import Any, Final

from recsys.catalog.models import CatalogState, Event
from recsys.catalog.writing import current_state
from recsys.engine.cuts import Cut
from recsys.engine.plan import TOP_SELLERS
from recsys.recommenders import artifacts, builds, services, templates, training_data
from recsys.recommenders.models import Build, Recommender
from recsys.recommenders.shelf import Shelf, current_shelf
from recsys.serving.edition import Edition
from tenants.memory import Kept

log = logging.getLogger(__name__)
_STAND_IN_EVENTS: Final = 20_000


editions: Kept[tuple[tuple[Any, ...], Edition]] = Kept(500)


@dataclass(frozen=True)
class Live:
    """A recommender, as of one moment."""

    recommender: Recommender
    values: dict[str, Any]
    state: CatalogState
    edition: Edition


def open_recommender(name: str) -> Live:
    recommender, state = services.get(name), current_state()
    version = recommender.current
    values = templates.declaration(version.template.source).values(version.settings)
    shelf = current_shelf(state)

    def bring_up_to_date(kept: tuple[tuple[Any, ...], Edition] | None) -> tuple[tuple[Any, ...], Edition]:
        built, stand_in = (recommender.live_build_id,), (recommender.live_build_id, version.pk, state.revision)
        if kept and kept[0] in (built, stand_in):
            return kept if kept[1].shelf is shelf else (kept[0], Edition(kept[1].artifact, shelf))
        if artifact := _load(recommender):
            return built, Edition(artifact, shelf)
        return stand_in, Edition(_top_sellers(recommender, values, state, shelf), shelf)

    return Live(recommender, values, state, editions.renew(recommender.pk, bring_up_to_date)[1])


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


def _top_sellers(
    recommender: Recommender, values: dict[str, Any], state: CatalogState, shelf: Shelf
) -> artifacts.Artifact:
    """Stands in until a build is live. It holds no histories, so all of a customer's events are read live."""
    latest = Event.objects.order_by("-id")[:_STAND_IN_EVENTS]
    snapshot = training_data.load(CatalogState(), shelf, values["goal"], only=latest)
    plan = templates.declaration(recommender.current.template.source).plan(values).serving(TOP_SELLERS)
    return artifacts.Artifact.of(snapshot, plan, Cut(snapshot.data).arrays(plan))
