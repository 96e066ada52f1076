"""Handlers import what they use: the numeric libraries would slow every worker's start."""

from functools import partial

from recsys.targeting import rankings
from recsys.targeting.models import Audience, Campaign
from tenants import jobs


def _score(audience_id: int, lease: jobs.Lease) -> None:
    from recsys.targeting import audiences

    audiences.score(audience_id, lease)


def _refit(campaign_id: int, lease: jobs.Lease) -> None:
    from recsys.targeting import refitting

    refitting.run(campaign_id, lease)


def _refit_failed(campaign_id: int, cause: str, will_retry: bool) -> None:
    from recsys.targeting import refitting

    refitting.record_failure(campaign_id, cause, will_retry)


jobs.define(jobs.JobKind(rankings.JOBS[Audience], jobs.LONG, _score, partial(rankings.record_failure, Audience)))
jobs.define(jobs.JobKind(rankings.JOBS[Campaign], jobs.LONG, _refit, _refit_failed))
