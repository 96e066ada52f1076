from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Mark",
            fields=[
                ("name", models.CharField(max_length=50, primary_key=True, serialize=False)),
                ("value", models.CharField(max_length=100)),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("series", models.CharField(max_length=300, primary_key=True, serialize=False)),
                ("value", models.FloatField()),
            ],
        ),
    ]
