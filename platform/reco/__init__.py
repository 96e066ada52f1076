import os

# Reco's matrices are too small to share between threads, and BLAS threads crawl when another process wants a core.
# Builds run their own threads instead. These are read when numpy loads.
for _variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")

# Every process that loads the settings may wake a worker, so it needs the configured Celery app.
from reco.celery import app as celery_app  # noqa: E402

__all__ = ["celery_app"]
