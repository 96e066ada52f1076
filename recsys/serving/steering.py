"""A tenant's running experiments and overrides, as a process holds them. A tenant without any never comes here."""

import time
from dataclasses import dataclass, field

from django.db.models import F

from recsys.serving.arms import Split
from recsys.serving.exploring import Explorer
from recsys.serving.live import Live
from recsys.serving.models import Experiment, Override, Steering
from tenants import memory
from tenants.memory import Kept


@dataclass
class Course:
    """What decides one recommender's lists, beside the recommender itself."""

    splits: list[Split] = field(default_factory=list)  # The holdout first.
    override: Override | None = None
    _explorers: dict[int, tuple[float, Explorer]] = field(default_factory=dict)  # By the recommender that serves.

    def explorer(self, live: Live) -> Explorer | None:
        if self.override is None or not self.override.slots:
            return None
        hour, kept = time.time() // 3600, self._explorers.get(live.recommender.pk)
        if kept is None or kept[0] != hour or kept[1].edition is not live.edition:
            kept = hour, Explorer(live.edition, self.override.slots, self.override.tried)
            self._explorers[live.recommender.pk] = kept
        return kept[1]


_courses: Kept[tuple[int, dict[int | None, Course]]] = Kept(2000)


def course_of(live: Live) -> Course | None:
    revision, kept = live.stamp.steering, _courses.peek(None)
    if kept is None or kept[0] < revision:
        kept = _courses.renew(None, lambda old: old if old and old[0] >= revision else (revision, _load()))
    return kept[1].get(live.recommender.pk) or kept[1].get(None)


def _load() -> dict[int | None, Course]:
    """By recommender. Under None is the course of all the others."""
    splits = {row.recommender_id: Split(row) for row in Experiment.objects.filter(state=Experiment.State.RUNNING)}
    overrides: dict[int | None, Override] = {
        row.recommender_id: row for row in Override.objects.exclude(slots=0, instead="")
    }
    return {
        own: Course([splits[each] for each in dict.fromkeys((None, own)) if each in splits], overrides.get(own))
        for own in splits.keys() | overrides.keys()
    }


def lock() -> None:
    """Call this first in a transaction that changes experiments or overrides. It also tells the web processes."""
    Steering.objects.get_or_create()
    Steering.objects.update(revision=F("revision") + 1)
    memory.note_change()
