from contextlib import nullcontext

from celery import shared_task

from tenants import jobs, overtaking

tick = shared_task(name="jobs.tick")(jobs.tick)


@shared_task(name="jobs.work")
def work(queue: str) -> None:
    with overtaking.allowed() if queue == jobs.LONG else nullcontext():
        jobs.work(queue)
