from django.db import models
from django.utils import timezone

from tenants.scope import TenantModel


class Impression(TenantModel):
    """One scorecard as it was served. It outlives its recommender and build, so it names them without foreign keys."""

    tenant = models.ForeignKey("tenants.Tenant", models.PROTECT, related_name="+", db_index=False, db_constraint=False)
    ref = models.TextField()  # The scorecard's id. These sort by time.
    time = models.BigIntegerField()  # In microseconds, as an event's is.
    recommender_id = models.BigIntegerField()
    recommender_name = models.TextField()
    version = models.IntegerField()
    build_id = models.BigIntegerField(null=True)  # Null if top sellers stood in.
    placement = models.TextField(null=True)
    # The shop's own ids: a customer may be shown a list before the catalog has a row for them.
    user = models.TextField(null=True)
    session = models.TextField(null=True)
    first_rank = models.IntegerField()
    items = models.JSONField()  # Their ids, in order.

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "ref"], name="impression_once")]
        indexes = [
            models.Index(
                fields=["tenant", name], condition=models.Q(**{f"{name}__isnull": False}), name=f"shown_{name}"
            )
            for name in ("user", "session")
        ]


class Export(TenantModel):
    class State(models.TextChoices):
        QUEUED = "queued"
        DONE = "done"
        FAILED = "failed"

    recommender = models.CharField(max_length=50)
    request = models.JSONField()
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    customers = models.BigIntegerField(default=0)
    message = models.TextField(blank=True)
    created = models.DateTimeField(default=timezone.now)

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant", "id"], name="export_by_tenant")]
