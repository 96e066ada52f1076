from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tenants", "0002_browsers"),
    ]

    operations = [
        migrations.AddField(
            model_name="tenant",
            name="suspended",
            field=models.BooleanField(default=False),
        ),
    ]
