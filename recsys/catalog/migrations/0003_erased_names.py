import django.db.models.deletion
from django.db import migrations, models

from tenants.row_security import protect


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0002_aliases_and_orders"),
        ("tenants", "0003_suspended"),
    ]

    operations = [
        migrations.CreateModel(
            name="ErasedName",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.BigIntegerField()),
                ("until", models.BigIntegerField()),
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
                "indexes": [models.Index(fields=["tenant", "revision"], name="erased_by_revision")],
                "constraints": [models.UniqueConstraint(fields=("tenant", "digest"), name="erased_once")],
            },
        ),
        protect("catalog_erasedname"),
    ]
