from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0004_event_attributes"),
    ]

    operations = [
        migrations.AddField(
            model_name="catalogstate",
            name="events",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="catalogstate",
            name="items",
            field=models.BigIntegerField(null=True),
        ),
    ]
