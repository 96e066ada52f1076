from recsys.console import clients, monthly_mail, standing, studies
from tenants import jobs

jobs.define(jobs.JobKind(standing.CHECK, jobs.SHORT, lambda *_: standing.check(), lambda *_: None))
jobs.define(jobs.JobKind(studies.RUN, jobs.LONG, studies.run, studies.record_failure))
jobs.define(jobs.JobKind(clients.MOVE, jobs.SHORT, clients.move, clients.move_failed))
jobs.define(jobs.JobKind(monthly_mail.JOB, jobs.SHORT, monthly_mail.run, lambda *_: None))
