import django.db.models.deletion
from django.db import migrations, models

from tenants.row_security import protect


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("tenants", "0004_plans"),
    ]

    operations = [
        migrations.CreateModel(
            name="Vector",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("space", models.TextField()),
                ("key", models.TextField()),
                ("value", models.TextField()),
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
                "indexes": [models.Index(fields=["tenant", "space", "id"], name="vector_by_space")],
                "constraints": [models.UniqueConstraint(fields=("tenant", "key"), name="vector_once")],
            },
        ),
        protect("vectors_vector"),
    ]
