import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

from tenants.row_security import protect


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0003_suspended"),
    ]

    operations = [
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("email", models.EmailField(max_length=254)),
                (
                    "role",
                    models.CharField(
                        choices=[("owner", "Owner"), ("editor", "Editor"), ("viewer", "Viewer")], max_length=10
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("actor", models.CharField(max_length=300)),
                ("expires", models.DateTimeField()),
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "email"), name="invitation_once")],
            },
        ),
        migrations.CreateModel(
            name="Standing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("checked", models.DateTimeField(null=True)),
                ("revision", models.BigIntegerField(null=True)),
                (
                    "stage",
                    models.IntegerField(
                        choices=[
                            (0, "Invited"),
                            (1, "No data yet"),
                            (2, "Data imported"),
                            (3, "Built"),
                            (4, "Serving"),
                        ],
                        default=0,
                    ),
                ),
                ("items", models.BigIntegerField(default=0)),
                ("customers", models.BigIntegerField(default=0)),
                ("events", models.BigIntegerField(default=0)),
                ("scorecards", models.BigIntegerField(default=0)),
                ("last_event", models.DateTimeField(null=True)),
                ("daily_events", models.JSONField(default=list)),
                ("failed", models.IntegerField(default=0)),
                ("stale", models.IntegerField(default=0)),
                ("templates", models.JSONField(default=dict)),
                ("roll_out_error", models.TextField(blank=True)),
                ("alerts", models.JSONField(default=dict)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant",), name="standing_once")],
            },
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("options", models.JSONField(default=dict)),
                ("requested", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished", models.DateTimeField(null=True)),
                ("revision", models.BigIntegerField(null=True)),
                ("result", models.JSONField(null=True)),
                ("error", models.TextField(blank=True)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "kind"), name="study_once")],
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("scorecards", models.BigIntegerField(default=0)),
                ("items", models.BigIntegerField(default=0)),
                ("events", models.BigIntegerField(default=0)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "day"), name="usage_once")],
            },
        ),
        protect("console_invitation"),
        protect("console_study"),
        *(protect(f"console_{table}", directory=True) for table in ("standing", "usage")),
    ]
