from django.db import migrations, models

import tenants.models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="tenant",
            name="origins",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="tenant",
            name="public_attributes",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="tenant",
            name="scorecard_days",
            field=models.PositiveIntegerField(default=90),
        ),
        migrations.AddField(
            model_name="tenant",
            name="signing_salt",
            field=models.CharField(default=tenants.models.new_salt, max_length=64),
        ),
    ]
