from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommenders", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="version",
            name="rules",
            field=models.JSONField(default=list),
        ),
    ]
