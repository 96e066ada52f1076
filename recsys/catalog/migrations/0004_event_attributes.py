from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0003_erased_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="event",
            name="attributes",
            field=models.JSONField(null=True),
        ),
    ]
