from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("blog", "0001_initial")]

    operations = [
        migrations.AddField("Article", "meta", models.JSONField(default=dict)),
        # Django has to ask the server for the name of the index that this drops.
        migrations.AlterField("Article", "title", models.CharField(max_length=100)),
        migrations.AddIndex("Article", models.Index(fields=["title"], name="by_title")),
    ]
