from collections.abc import Callable
from datetime import timedelta

from django.utils import timezone

from recsys.privacy import archives, closing, erasing, retention
from tenants import jobs


def _purge(subject: int, lease: jobs.Lease) -> None:
    from recsys.privacy import purging  # Loads the numeric libraries, which other jobs do without.

    purging.run(subject, lease)


def _define_promise(name: str, run: Callable[[int, jobs.Lease], None]) -> None:
    """A promise to delete is never given up, and is short work so that it is kept for a suspended tenant too."""

    def failed(subject: int, cause: str, will_retry: bool) -> None:
        if not will_retry:
            jobs.enqueue(name, subject, due=timezone.now() + timedelta(minutes=10))

    jobs.define(jobs.JobKind(name, jobs.SHORT, run, failed))


_define_promise(erasing.PURGE, _purge)
_define_promise(retention.JOB, retention.run)
_define_promise(closing.JOB, closing.run)
_define_promise(archives.EXPIRY_JOB, lambda pk, lease: archives.delete(pk))
jobs.define(jobs.JobKind(archives.JOB, jobs.LONG, archives.run, archives.record_failure))
