import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

from tenants.row_security import protect


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("serving", "0002_experiments"),
        ("tenants", "0004_plans"),
    ]

    operations = [
        migrations.CreateModel(
            name="Credit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.IntegerField()),
                ("recommender_id", models.BigIntegerField()),
                ("recommender_name", models.TextField()),
                ("placement", models.TextField()),
                ("clicks", models.BigIntegerField()),
                ("carts", models.BigIntegerField()),
                ("purchases", models.BigIntegerField()),
                ("revenue", models.FloatField()),
                ("clicked_purchases", models.BigIntegerField()),
                ("clicked_revenue", models.FloatField()),
                ("returned_revenue", models.FloatField()),
                ("unpriced_purchases", models.BigIntegerField()),
                ("event_id", models.BigIntegerField()),
                ("customer_id", models.BigIntegerField(null=True)),
                ("scorecard", models.TextField()),
                ("shown", models.BigIntegerField()),
                ("how", models.CharField(max_length=10)),
                ("line", models.TextField()),
                ("rank", models.IntegerField()),
                ("explored", models.TextField()),
                ("earlier_orders", models.IntegerField()),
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
                "indexes": [
                    models.Index(fields=["tenant", "customer_id"], name="credit_by_customer"),
                    models.Index(fields=["tenant", "scorecard"], name="credit_by_scorecard"),
                    models.Index(
                        condition=models.Q(("purchases", 1)),
                        fields=["tenant", "day", "recommender_id", "placement", "customer_id", "earlier_orders"],
                        name="credit_responders",
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("tenant", "event_id"), name="credit_once")],
            },
        ),
        migrations.CreateModel(
            name="Headline",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("attributed", models.FloatField(default=0)),
                ("verdict", models.CharField(blank=True, max_length=20)),
                ("lift", models.JSONField(null=True)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant",), name="one_headline")],
            },
        ),
        migrations.CreateModel(
            name="Progress",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("turn", models.BigIntegerField(default=0)),
                ("revision", models.BigIntegerField(default=0)),
                ("event_id", models.BigIntegerField(default=0)),
                ("marks", models.JSONField(default=list)),
                ("placements", models.JSONField(default=list)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant",), name="one_progress")],
            },
        ),
        migrations.CreateModel(
            name="Result",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(default=0)),
                ("made", models.DateTimeField(default=django.utils.timezone.now)),
                ("seconds", models.FloatField(default=0)),
                ("findings", models.JSONField(null=True)),
                ("months", models.JSONField(default=dict)),
                ("cause", models.TextField(blank=True)),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="serving.experiment"
                    ),
                ),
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "experiment"), name="result_once")],
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.IntegerField()),
                ("recommender_id", models.BigIntegerField()),
                ("recommender_name", models.TextField()),
                ("placement", models.TextField()),
                ("clicks", models.BigIntegerField()),
                ("carts", models.BigIntegerField()),
                ("purchases", models.BigIntegerField()),
                ("revenue", models.FloatField()),
                ("clicked_purchases", models.BigIntegerField()),
                ("clicked_revenue", models.FloatField()),
                ("returned_revenue", models.FloatField()),
                ("unpriced_purchases", models.BigIntegerField()),
                ("key", models.BigIntegerField()),
                ("facet", models.CharField(max_length=10)),
                ("value", models.TextField()),
                ("scorecards", models.BigIntegerField()),
                ("impressions", models.BigIntegerField()),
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
                "indexes": [models.Index(fields=["tenant", "facet", "day"], name="tally_by_day")],
                "constraints": [models.UniqueConstraint(fields=("tenant", "key"), name="tally_once")],
            },
        ),
        migrations.CreateModel(
            name="Traffic",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(default=0)),
                ("made", models.DateTimeField(default=django.utils.timezone.now)),
                ("seconds", models.FloatField(default=0)),
                ("paces", models.JSONField(default=dict)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant",), name="one_traffic")],
            },
        ),
        protect("insights_tally"),
        protect("insights_credit"),
        protect("insights_progress"),
        protect("insights_result"),
        protect("insights_traffic"),
        protect("insights_headline", directory=True),
    ]
