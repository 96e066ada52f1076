# Every process that loads the settings may wake a worker, so it needs the configured Celery app.
from reco.celery import app as celery_app

__all__ = ["celery_app"]
