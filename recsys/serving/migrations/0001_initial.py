import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

from tenants.row_security import protect


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0002_browsers"),
    ]

    operations = [
        migrations.CreateModel(
            name="Export",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("recommender", models.CharField(max_length=50)),
                ("request", models.JSONField()),
                (
                    "state",
                    models.CharField(
                        choices=[("queued", "Queued"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("customers", models.BigIntegerField(default=0)),
                ("message", models.TextField(blank=True)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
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
                "indexes": [models.Index(fields=["tenant", "id"], name="export_by_tenant")],
            },
        ),
        migrations.CreateModel(
            name="Impression",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("ref", models.TextField()),
                ("time", models.BigIntegerField()),
                ("recommender_id", models.BigIntegerField()),
                ("recommender_name", models.TextField()),
                ("version", models.IntegerField()),
                ("build_id", models.BigIntegerField(null=True)),
                ("placement", models.TextField(null=True)),
                ("user", models.TextField(null=True)),
                ("session", models.TextField(null=True)),
                ("first_rank", models.IntegerField()),
                ("items", models.JSONField()),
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
                    models.Index(
                        condition=models.Q(("user__isnull", False)), fields=["tenant", "user"], name="shown_user"
                    ),
                    models.Index(
                        condition=models.Q(("session__isnull", False)),
                        fields=["tenant", "session"],
                        name="shown_session",
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("tenant", "ref"), name="impression_once")],
            },
        ),
        protect("serving_impression"),
        protect("serving_export"),
    ]
