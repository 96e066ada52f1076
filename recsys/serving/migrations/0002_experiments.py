import django.db.models.deletion
from django.db import migrations, models

import tenants.models
from tenants.row_security import protect


class Migration(migrations.Migration):
    dependencies = [
        ("recommenders", "0002_rules"),
        ("serving", "0001_initial"),
        ("tenants", "0003_suspended"),
    ]

    operations = [
        migrations.AddField(
            model_name="impression",
            name="arm",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="impression",
            name="batch",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="impression",
            name="explored",
            field=models.JSONField(null=True),
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first", models.TextField()),
                ("last", models.TextField()),
                ("size", models.IntegerField()),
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
                "indexes": [models.Index(fields=["tenant", "id"], name="batch_by_tenant")],
            },
        ),
        migrations.CreateModel(
            name="Experiment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.IntegerField(null=True)),
                ("arms", models.JSONField()),
                ("goal", models.CharField(max_length=20)),
                ("sought", models.FloatField()),
                ("adaptive", models.BooleanField(default=False)),
                ("salt", models.CharField(default=tenants.models.new_salt, max_length=64)),
                (
                    "state",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("running", "Running"), ("ended", "Ended")],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("promoted", models.TextField(null=True)),
                ("started", models.DateTimeField(null=True)),
                ("ended", models.DateTimeField(null=True)),
                (
                    "recommender",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="recommenders.recommender",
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
                "indexes": [models.Index(fields=["tenant", "state"], name="experiment_by_state")],
            },
        ),
        migrations.CreateModel(
            name="Exposure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.BigIntegerField()),
                ("experiment_id", models.BigIntegerField()),
                ("name", models.TextField()),
                ("arm", models.IntegerField()),
                ("time", models.BigIntegerField()),
                ("user", models.TextField(null=True)),
                ("session", models.TextField(null=True)),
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
                "indexes": [models.Index(fields=["tenant", "name"], name="exposure_by_name")],
                "constraints": [models.UniqueConstraint(fields=("tenant", "key"), name="exposure_once")],
            },
        ),
        migrations.CreateModel(
            name="Override",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("instead", models.CharField(blank=True, max_length=20)),
                ("slots", models.IntegerField(default=0)),
                ("tried", models.JSONField(default=dict)),
                (
                    "recommender",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="recommenders.recommender"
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
                "constraints": [models.UniqueConstraint(fields=("tenant", "recommender"), name="override_once")],
            },
        ),
        migrations.CreateModel(
            name="Steering",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("revision", models.BigIntegerField(default=0)),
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
                "constraints": [models.UniqueConstraint(fields=("tenant",), name="one_steering")],
            },
        ),
        protect("serving_batch"),
        protect("serving_steering"),
        protect("serving_experiment"),
        protect("serving_exposure"),
        protect("serving_override"),
    ]
