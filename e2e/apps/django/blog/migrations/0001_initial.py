from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            "Author",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("email", models.CharField(max_length=100, unique=True)),
                ("name", models.CharField(max_length=100)),
            ],
        ),
        migrations.CreateModel(
            "Article",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("author", models.ForeignKey("Author", models.CASCADE, db_constraint=False)),
                ("title", models.CharField(max_length=50, db_index=True)),
                ("price", models.DecimalField(max_digits=10, decimal_places=4, default=0)),
                ("published", models.DateTimeField(null=True)),
            ],
            options={"db_table": "articles"},
        ),
    ]
