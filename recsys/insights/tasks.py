from recsys.insights import upkeep
from tenants import jobs

jobs.define(jobs.JobKind(upkeep.JOB, jobs.SHORT, lambda *_: upkeep.run(), lambda *_: None))
