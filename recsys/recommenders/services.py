"""Recommenders and their versions."""

import hashlib
import json
from typing import Annotated, Any

from django.db import IntegrityError, transaction
from pydantic import AfterValidator, Field

from recsys.catalog.writing import current_state
from recsys.engine import filters
from recsys.engine.settings import LIVE
from recsys.recommenders import artifacts, builds, filter_names, schedules, templates
from recsys.recommenders.models import Recommender, TemplateVersion, Version
from recsys.recommenders.shelf import Shelf
from tenants import audit, jobs
from tenants.errors import NotFound, Refused
from tenants.services import Slug
from tenants.shapes import Input, Text


class Edit(Input):
    """Omitted fields stay as they are."""

    template: Slug | None = Field(None, description="Moves to its newest version, unless `template_version` is given.")
    template_version: int | None = Field(None, ge=1, lt=2**31)
    settings: dict[str, Any] = Field({}, description="Merged by name; null returns one to its default.")
    filter: Text | None = Field(None, description='Holds for every scorecard. "" removes it.')
    schedule: Annotated[str, AfterValidator(schedules.read)] | None = Field(
        None, description=f"{schedules.HELP}. Daily at first."
    )


class NewRecommender(Edit):
    name: Slug
    template: Slug


def get(name: str) -> Recommender:
    found = Recommender.objects.select_related("version__template", "live_build").filter(name=name).first()
    if found is None:
        raise NotFound(f"There is no recommender named {name!r}.")
    return found


@transaction.atomic
def create(wanted: NewRecommender, *, actor: str) -> Recommender:
    row = templates.find(wanted.template, wanted.template_version)
    try:
        with transaction.atomic():
            recommender = Recommender.objects.create(name=wanted.name)
    except IntegrityError:
        raise Refused(
            "exists", f"A recommender named {wanted.name!r} already exists.", field="name", status=409
        ) from None
    rule = templates.declaration(row.source).filter if wanted.filter is None else wanted.filter
    _adopt(recommender, _draft(row, wanted.settings, rule, wanted.schedule or "daily"), "recommender.created", actor)
    return recommender


@transaction.atomic
def edit(recommender: Recommender, change: Edit, *, actor: str) -> Recommender:
    recommender = _locked(recommender)
    old = recommender.current
    row = old.template
    if change.template or change.template_version:
        row = templates.find(change.template or row.name, change.template_version)
    offered = templates.declaration(row.source).all_settings
    settings = {name: value for name, value in old.settings.items() if name in offered} | change.settings
    rule = old.filter if change.filter is None else change.filter
    draft = _draft(row, settings, rule, change.schedule or old.schedule, old.verified_names)
    if any(getattr(draft, name) != getattr(old, name) for name in ("template_id", "settings", "filter", "schedule")):
        _adopt(recommender, draft, "recommender.edited", actor)
    return recommender


@transaction.atomic
def restore(recommender: Recommender, number: int, *, actor: str) -> Recommender:
    recommender = _locked(recommender)
    old = recommender.versions.filter(number=number).first()
    if old is None:
        raise NotFound(f"{recommender.name} has versions 1 to {recommender.current.number}.")
    kept = ("template", "settings", "filter", "verified_names", "schedule", "recipe")
    _adopt(recommender, Version(**{name: getattr(old, name) for name in kept}), "recommender.restored", actor)
    return recommender


@transaction.atomic
def delete(recommender: Recommender, *, actor: str) -> None:
    recommender_id = recommender.pk
    jobs.cancel(schedules.REFRESH, recommender_id)
    audit.record("recommender.deleted", actor=actor, recommender=recommender.name)
    recommender.delete()
    transaction.on_commit(lambda: artifacts.delete(recommender_id, artifacts.names(recommender_id)))


def _locked(recommender: Recommender) -> Recommender:
    found = Recommender.objects.select_for_update().filter(pk=recommender.pk).first()
    return found or get(recommender.name)


def _draft(
    row: TemplateVersion, settings: dict[str, Any], rule: str, schedule: str, trusted: list[str] | None = None
) -> Version:
    template = templates.declaration(row.source)
    with templates.refusing():
        chosen = template.read_settings(settings)
        values = template.values(chosen)
        template.plan(values)
    verified = []
    if rule := rule.strip():
        with filter_names.refusing():
            verified = filter_names.verify(filters.parse(rule), Shelf().caught_up(current_state()), trusted or ())
    built_from = [row.digest, {name: value for name, value in values.items() if name not in LIVE}]
    recipe = hashlib.sha256(json.dumps(built_from, sort_keys=True).encode()).hexdigest()
    return Version(
        template=row, settings=chosen, filter=rule, verified_names=verified, schedule=schedule, recipe=recipe
    )


def _adopt(recommender: Recommender, version: Version, action: str, actor: str) -> None:
    old = recommender.version
    version.recommender, version.number, version.actor = recommender, old.number + 1 if old else 1, actor
    version.save()
    recommender.version = version
    recommender.save(update_fields=["version"])
    audit.record(action, actor=actor, recommender=recommender.name, version=version.number)
    if old is None or old.schedule != version.schedule:
        schedules.plan_next(recommender)
    if version.schedule != schedules.MANUAL and (old is None or old.recipe != version.recipe):
        builds.request(recommender, actor=actor)
