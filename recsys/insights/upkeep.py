"""The one job of this app. Traffic and imports ask for it, so an idle tenant has none."""

from datetime import timedelta
from typing import Any, Final

from django.utils import timezone

from recsys.insights.models import Progress
from tenants import jobs
from tenants.models import Job

JOB: Final = "insights.update"
_SOON_SECONDS: Final = 30


def plan(seconds: float) -> None:
    """Within that time. One that is waiting is never put off, or steady traffic would keep it from running."""
    due = timezone.now() + timedelta(seconds=seconds)
    if not Job.objects.filter(kind=JOB, attempts=0, due__lte=due).exists():
        jobs.enqueue(JOB, 0, due=due if seconds else None)


def after_traffic(**_: Any) -> None:
    plan(_SOON_SECONDS)


def after_import(**_: Any) -> None:
    if Progress.objects.exists():
        plan(_SOON_SECONDS)


def before_expiry(**_: Any) -> None:
    """Events that came by API may have been waiting for a report to ask for them."""
    from recsys.insights import results

    run()
    results.forget_settled()


def run() -> None:
    from recsys.insights import exploration, results, rollups  # These load the numeric libraries.

    if not rollups.catch_up():
        plan(_SOON_SECONDS)
    exploration.learn()
    results.keep_up()
