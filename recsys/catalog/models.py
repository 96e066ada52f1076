"""Times are microseconds since 1970 in UTC: integers load and read fastest, and alike in both databases."""

from collections.abc import Mapping, Sequence

from django.db import models

from tenants.scope import TenantModel


class CatalogState(TenantModel):
    """One row a tenant. Writers lock it, so revisions are numbered in the order in which they commit."""

    revision = models.BigIntegerField(default=0)  # Of the latest write that changed anything.
    items_revision = models.BigIntegerField(default=0)  # Of the latest write that changed an item.
    rewrite_revision = models.BigIntegerField(default=0)  # Of the latest that removed a row or altered an event.
    # How many there are, for the tenant's plan. Null until they are counted again.
    items = models.BigIntegerField(null=True)
    events = models.BigIntegerField(null=True)

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant"], name="one_catalog_state")]


class Item(TenantModel):
    """One variant. Each distinct reference that an event names has a row too, which keeps it as written."""

    class Origin(models.TextChoices):
        EVENTS = "events"  # Known only from events, which supply its title and price.
        EDITED = "edited"  # The shop has set a field or two.
        CATALOG = "catalog"  # The shop has listed it: in a file, or by API with a title.

    ref = models.TextField()
    origin = models.CharField(max_length=10, choices=Origin)
    stands_for = models.BigIntegerField(null=True)  # The item that this reference means. Such a row is never offered.
    title = models.TextField(null=True)
    group = models.TextField(null=True)
    price = models.FloatField(null=True)
    available = models.BooleanField(db_default=True)
    categories = models.JSONField(db_default=[])
    url = models.TextField(null=True)
    image = models.TextField(null=True)
    attributes = models.JSONField(db_default={})
    aliases = models.JSONField(db_default=[])  # Other names that order lines may use for it.
    created = models.BigIntegerField(null=True)  # When the shop first listed it, if the shop says.
    seen = models.BigIntegerField(null=True)  # Of an item known only from events: its latest event, within a day.
    revision = models.BigIntegerField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "ref"], name="item_once")]
        indexes = [models.Index(fields=["tenant", "revision"], name="item_changes")]


class Customer(TenantModel):
    """One name that a customer goes by. A session that has logged in is an alias of its user's row."""

    USER, SESSION = "u:", "s:"
    PERSONALISATION = "personalisation"  # The one consent that holds until it is refused.

    ref = models.TextField()  # USER or SESSION, then the shop's id.
    alias_of = models.BigIntegerField(null=True)
    email = models.TextField(null=True)
    consent = models.JSONField(db_default={})  # {channel: [answer, time, not from a file]}. No answer means no.
    attributes = models.JSONField(db_default={})
    revision = models.BigIntegerField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "ref"], name="customer_once")]
        indexes = [
            models.Index(fields=["tenant", "alias_of"], condition=models.Q(alias_of__isnull=False), name="aliases")
        ]

    @staticmethod
    def has_opted_out(consent: Mapping[str, Sequence[object]]) -> bool:
        return Customer.PERSONALISATION in consent and not consent[Customer.PERSONALISATION][0]


class Event(TenantModel):
    """Its references are plain integers: checking foreign keys would double the time of a large import."""

    tenant = models.ForeignKey("tenants.Tenant", models.PROTECT, related_name="+", db_index=False, db_constraint=False)
    key = models.BigIntegerField()  # See `identity`.
    revision = models.BigIntegerField()
    import_id = models.BigIntegerField(null=True)
    from_browser = models.BooleanField(db_default=False)
    ref = models.TextField(null=True)
    customer_id = models.BigIntegerField(null=True)
    item_id = models.BigIntegerField()
    type = models.TextField()
    time = models.BigIntegerField()
    order = models.TextField(null=True)
    quantity = models.FloatField(null=True)
    price = models.FloatField(null=True)
    rating = models.FloatField(null=True)
    session = models.TextField(null=True)
    scorecard = models.TextField(null=True)
    attributes = models.JSONField(null=True)  # Of an alternative that was offered.

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "key"], name="event_once")]
        indexes = [
            models.Index(fields=["tenant", "customer_id", "revision"], name="event_by_customer"),
            models.Index(fields=["tenant", "order"], condition=models.Q(order__isnull=False), name="event_by_order"),
        ]


class ErasedName(TenantModel):
    """See `erased`."""

    digest = models.BigIntegerField()
    until = models.BigIntegerField()  # Nothing of this time or before is accepted under the name.
    revision = models.BigIntegerField()

    class Meta(TenantModel.Meta):
        constraints = [models.UniqueConstraint(fields=["tenant", "digest"], name="erased_once")]
        indexes = [models.Index(fields=["tenant", "revision"], name="erased_by_revision")]
