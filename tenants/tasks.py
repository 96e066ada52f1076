from celery import shared_task

from tenants import jobs

tick = shared_task(name="jobs.tick")(jobs.tick)
work = shared_task(name="jobs.work")(jobs.work)
