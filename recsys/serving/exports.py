"""Exports as jobs: asked for by API, written by a worker, and kept for a week."""

import os
import shutil
from datetime import timedelta
from pathlib import Path
from typing import Final

from django.db import transaction
from django.utils import timezone

from recsys.serving.models import Export
from recsys.serving.shapes import ExportRequest
from tenants import audit, jobs, storage
from tenants.errors import NotFound

JOB, EXPIRY_JOB = "export.write", "export.expire"
KEPT_DAYS: Final = 7


def request(name: str, wanted: ExportRequest, *, actor: str) -> Export:
    from recsys.serving.lists import checked  # Loads the numeric libraries, which other jobs do without.

    checked(name, wanted)
    with transaction.atomic():
        export = Export.objects.create(recommender=name, request=wanted.model_dump())
        audit.record("export.requested", actor=actor, recommender=name, export=export.pk)
        jobs.enqueue(JOB, export.pk)
        jobs.enqueue(EXPIRY_JOB, export.pk, due=timezone.now() + timedelta(days=KEPT_DAYS))
    return export


def get(export_id: int) -> Export:
    export = Export.objects.filter(pk=export_id).first()
    if export is None:
        raise NotFound(f"There is no export with that id. Each is deleted after {KEPT_DAYS} days.")
    return export


def path_of(export: Export) -> Path:
    return storage.folder("exports", export.pk, f"lists.{export.request['format']}")


def run(export_id: int, lease: jobs.Lease) -> None:
    from recsys.serving import lists

    export, row = get(export_id), Export.objects.filter(pk=export_id)
    draft = path_of(export).with_suffix(f".{lease.job.attempts}")
    draft.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("w", encoding="utf-8", newline="") as file:
        for done in lists.write(export.recommender, ExportRequest(**export.request), file):
            row.update(customers=done)
        file.flush()
        os.fsync(file.fileno())
    with transaction.atomic():
        lease.finish()
        draft.replace(path_of(export))
        row.update(state=Export.State.DONE)


def record_failure(export_id: int, cause: str, will_retry: bool) -> None:
    state = Export.State.QUEUED if will_retry else Export.State.FAILED
    Export.objects.filter(pk=export_id).update(state=state, message=cause)


def delete(export_id: int) -> None:
    shutil.rmtree(storage.folder("exports", export_id), ignore_errors=True)
    Export.objects.filter(pk=export_id).delete()
