from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0001_initial"),
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="item",
            name="aliases",
            field=models.JSONField(db_default=[]),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("order__isnull", False)), fields=["tenant", "order"], name="event_by_order"
            ),
        ),
    ]
