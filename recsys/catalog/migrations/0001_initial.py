import django.db.models.deletion
from django.db import migrations, models

from tenants.row_security import protect


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="CatalogState",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(default=0)),
                ("items_revision", models.BigIntegerField(default=0)),
                ("rewrite_revision", models.BigIntegerField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("tenant",), name="one_catalog_state")],
            },
        ),
        migrations.CreateModel(
            name="Customer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ref", models.TextField()),
                ("alias_of", models.BigIntegerField(null=True)),
                ("email", models.TextField(null=True)),
                ("consent", models.JSONField(db_default={})),
                ("attributes", models.JSONField(db_default={})),
                ("revision", models.BigIntegerField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(
                        condition=models.Q(("alias_of__isnull", False)), fields=["tenant", "alias_of"], name="aliases"
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("tenant", "ref"), name="customer_once")],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.BigIntegerField()),
                ("revision", models.BigIntegerField()),
                ("import_id", models.BigIntegerField(null=True)),
                ("from_browser", models.BooleanField(db_default=False)),
                ("ref", models.TextField(null=True)),
                ("customer_id", models.BigIntegerField(null=True)),
                ("item_id", models.BigIntegerField()),
                ("type", models.TextField()),
                ("time", models.BigIntegerField()),
                ("order", models.TextField(null=True)),
                ("quantity", models.FloatField(null=True)),
                ("price", models.FloatField(null=True)),
                ("rating", models.FloatField(null=True)),
                ("session", models.TextField(null=True)),
                ("scorecard", models.TextField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant", "customer_id", "revision"], name="event_by_customer")],
                "constraints": [models.UniqueConstraint(fields=("tenant", "key"), name="event_once")],
            },
        ),
        migrations.CreateModel(
            name="Item",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ref", models.TextField()),
                (
                    "origin",
                    models.CharField(
                        choices=[("events", "Events"), ("edited", "Edited"), ("catalog", "Catalog")], max_length=10
                    ),
                ),
                ("stands_for", models.BigIntegerField(null=True)),
                ("title", models.TextField(null=True)),
                ("group", models.TextField(null=True)),
                ("price", models.FloatField(null=True)),
                ("available", models.BooleanField(db_default=True)),
                ("categories", models.JSONField(db_default=[])),
                ("url", models.TextField(null=True)),
                ("image", models.TextField(null=True)),
                ("attributes", models.JSONField(db_default={})),
                ("created", models.BigIntegerField(null=True)),
                ("seen", models.BigIntegerField(null=True)),
                ("revision", models.BigIntegerField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="tenants.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["tenant", "revision"], name="item_changes")],
                "constraints": [models.UniqueConstraint(fields=("tenant", "ref"), name="item_once")],
            },
        ),
        protect("catalog_catalogstate"),
        protect("catalog_item"),
        protect("catalog_customer"),
        protect("catalog_event"),
    ]
