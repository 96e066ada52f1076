"""Background work that survives a crash.

A job is a database row. Celery only wakes workers, so a lost or repeated message does no harm. A worker takes
a lease on the row and renews it while it works. If the worker dies, the lease runs out and the job is due again.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from celery import current_app
from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from tenants.errors import Refused
from tenants.models import Job, Pulse
from tenants.scope import directory_scope, tenant_scope

log = logging.getLogger(__name__)

LONG, SHORT = QUEUES = ("long", "short")
MAX_ATTEMPTS = 3
STOPPED = "The worker stopped before it finished. It was shut down, or ran out of memory."


class LeaseLost(Exception):
    """Another worker has taken the job over, so this one must not publish."""


@dataclass(frozen=True)
class Lease:
    job: Job

    def _row(self) -> QuerySet[Job]:
        return Job.objects.filter(pk=self.job.pk, attempts=self.job.attempts)

    def renew(self) -> None:
        self._row().filter(running=True).update(due=_lease_end())

    def release(self, delay: timedelta) -> None:
        if not self._row().update(running=False, due=timezone.now() + delay):
            raise LeaseLost

    def finish(self) -> None:
        """Call this in the transaction that publishes the job's result: it raises if the job is no longer ours."""
        if not self._row().delete()[0]:
            raise LeaseLost


@dataclass(frozen=True)
class JobKind:
    """Define these in an app's `tasks` module. A `Refused` from `run` is final; other failures are retried."""

    name: str
    queue: str
    run: Callable[[int, Lease], None]  # (subject, lease)
    failed: Callable[[int, str, bool], None]  # (subject, cause, whether it will be tried again)


_kinds: dict[str, JobKind] = {}


def define(kind: JobKind) -> None:
    _kinds[kind.name] = kind


def _kind(name: str) -> JobKind:
    if name not in _kinds:
        autodiscover_modules("tasks")
    return _kinds[name]


def _lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.JOB_LEASE_SECONDS)


@transaction.atomic
def enqueue(kind: str, subject: int, *, due: datetime | None = None) -> None:
    """Queues a job, or moves the same job that is already waiting."""
    queue = _kind(kind).queue
    values = {"queue": queue, "due": due or timezone.now()}
    Job.objects.update_or_create(kind=kind, subject=subject, attempts=0, defaults=values)
    if due is None:
        transaction.on_commit(partial(wake, queue))


def cancel(kind: str, subject: int) -> None:
    Job.objects.filter(kind=kind, subject=subject).delete()


def wake(queue: str) -> None:
    try:
        current_app.send_task("jobs.work", args=[queue], queue=queue, expires=60)
    except Exception as error:
        log.warning("Could not reach the broker (%s). The job is stored and runs once the broker is back.", error)


def _due(queue: str) -> QuerySet[Job]:
    now = timezone.now()
    # A tenant runs one job a queue at a time, so its backlog cannot take every worker.
    busy = Job.objects.filter(tenant=OuterRef("tenant"), queue=queue, running=True, due__gt=now)
    due = Job.objects.filter(~Exists(busy), queue=queue, due__lte=now)
    # A suspended tenant's short jobs still run: some of them delete what must not be kept.
    return due.filter(tenant__suspended=False) if queue == LONG else due


def tick() -> None:
    """Wakes workers for whatever is due or has lapsed. A second scheduler is harmless."""
    Pulse.objects.update_or_create(pk=1, defaults={"time": timezone.now()})
    with directory_scope():
        for queue in QUEUES:
            for _ in _due(queue).values("tenant").distinct()[:16]:
                wake(queue)


def workers_are_running() -> bool:
    return Pulse.objects.filter(time__gt=timezone.now() - timedelta(seconds=3 * settings.TICK_SECONDS)).exists()


def work(queue: str) -> None:
    """Runs due jobs, oldest first, until none is left."""
    while True:
        with directory_scope():
            job = _due(queue).order_by("due").first()
        if job is None:
            return
        with tenant_scope(job.tenant_id):
            _attempt(job)


def run_here(kind: str, subject: int) -> None:
    """Runs one job in this process, without waiting for its turn, unless a worker holds it."""
    job = Job.objects.filter(kind=kind, subject=subject).exclude(running=True, due__gt=timezone.now()).first()
    if job is not None:
        _attempt(job)


def _attempt(job: Job) -> None:
    unchanged = Job.objects.filter(pk=job.pk, attempts=job.attempts, due=job.due)
    if not unchanged.update(running=True, attempts=job.attempts + 1, due=_lease_end()):
        return  # Another worker was quicker.
    job.attempts += 1
    kind, lease = _kind(job.kind), Lease(job)
    if job.attempts > MAX_ATTEMPTS:
        _fail(kind, lease, STOPPED, retry=False)
        return
    try:
        with _renewing(lease):
            kind.run(job.subject, lease)
    except LeaseLost:
        pass
    except Refused as refusal:
        _fail(kind, lease, refusal.message, retry=False)
    except Exception as error:
        log.exception("Job %s of tenant %s failed", job.kind, job.tenant_id)
        _fail(kind, lease, _cause(error), retry=job.attempts < MAX_ATTEMPTS)
    except KeyboardInterrupt:
        with suppress(LeaseLost):
            lease.release(timedelta(0))
        raise
    else:
        with suppress(LeaseLost):  # `run` has usually finished it already.
            lease.finish()


def _fail(kind: JobKind, lease: Lease, cause: str, *, retry: bool) -> None:
    with suppress(LeaseLost), transaction.atomic():
        if retry:
            lease.release(timedelta(seconds=settings.JOB_RETRY_SECONDS * lease.job.attempts**2))
        else:
            lease.finish()
        kind.failed(lease.job.subject, cause, retry)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "The worker ran out of memory."
    if isinstance(error, OSError):
        return f"A file could not be read or written: {error.strerror or error}."
    if isinstance(error, DatabaseError):
        return "The database could not be reached, or refused the work."
    return f"Reco met a fault of its own ({type(error).__name__}). The details are in the worker's log."


@contextmanager
def _renewing(lease: Lease) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(settings.JOB_LEASE_SECONDS / 4):
            try:
                lease.renew()
            except DatabaseError as error:
                log.warning("Could not renew a job's lease: %s", error)
            finally:
                connection.close()

    thread = threading.Thread(target=copy_context().run, args=[renew], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
