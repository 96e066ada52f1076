from django.db import models
from django.utils import timezone

from tenants.scope import TenantModel


class Import(TenantModel):
    class State(models.TextChoices):
        QUEUED = "queued"  # Or running.
        ASKING = "asking"  # It waits for an answer to its question.
        HELD = "held"  # It would take much of the catalogue off sale, and waits to be released.
        FAILED = "failed"
        PREVIEWED = "previewed"  # A dry run.
        DONE = "done"
        UNDONE = "undone"

    name = models.TextField()
    actor = models.CharField(max_length=300)
    feed_id = models.BigIntegerField(null=True)
    options = models.JSONField(default=dict)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    created = models.DateTimeField(default=timezone.now)
    revision = models.BigIntegerField(null=True)  # Of its write to the catalog, which orders imports.
    receipt = models.JSONField(default=dict)
    question = models.JSONField(null=True)
    error = models.TextField(null=True)

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant", "id"], name="import_by_tenant")]


class Attachment(TenantModel):
    """A table that belongs to an import, as Parquet: its skipped rows, and what undoing it needs."""

    import_id = models.BigIntegerField()
    name = models.CharField(max_length=20)
    data = models.BinaryField()

    class Meta(TenantModel.Meta):
        indexes = [models.Index(fields=["tenant", "import_id", "name"], name="attachment_by_import")]


class Layout(TenantModel):
    """The answers given about a set of column names."""

    signature = models.CharField(max_length=64)
    answers = models.JSONField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "signature"], name="layout_once")]


class Refund(TenantModel):
    """Keeps an older export from bringing back what a newer one has cancelled or refunded."""

    order = models.TextField()
    time = models.BigIntegerField()  # Of the order.
    amount = models.FloatField()  # Infinite for the whole order.
    as_of = models.BigIntegerField()
    import_id = models.BigIntegerField(null=True)
    key = models.BigIntegerField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "key"], name="refund_once")]
        indexes = [models.Index(fields=["tenant", "order"], name="refund_by_order")]


class Feed(TenantModel):
    name = models.CharField(max_length=50)
    url = models.TextField()
    every_minutes = models.PositiveIntegerField()
    options = models.JSONField(default=dict)
    polled = models.DateTimeField(null=True)
    digest = models.CharField(max_length=64, blank=True)  # Of the content last fetched.
    import_id = models.BigIntegerField(null=True)  # Of that content.
    error = models.TextField(null=True)  # Why the latest fetch failed.

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="feed_once")]


class Webhook(TenantModel):
    platform = models.CharField(max_length=20)
    secret = models.TextField()  # Checking a signature needs the secret itself, so it cannot be a hash.
    received = models.DateTimeField(null=True)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "platform"], name="webhook_once")]


class Version(TenantModel):
    """The newest state of an order or product that a webhook has brought, since deliveries overtake each other."""

    subject = models.CharField(max_length=300)
    updated = models.BigIntegerField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "subject"], name="version_once")]
