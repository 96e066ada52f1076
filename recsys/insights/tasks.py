from recsys.insights import upkeep
from tenants import jobs

jobs.define(jobs.JobKind(upkeep.JOB, jobs.SHORT, lambda *_: upkeep.run(), lambda *_: None))
jobs.define(jobs.JobKind(upkeep.FORGET_JOB, jobs.SHORT, lambda *_: upkeep.forget_settled(), lambda *_: None))
