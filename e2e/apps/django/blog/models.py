from django.db import models


class Author(models.Model):
    email = models.CharField(max_length=100, unique=True)
    name = models.CharField(max_length=100)


class Article(models.Model):
    author = models.ForeignKey(Author, models.CASCADE, db_constraint=False)
    title = models.CharField(max_length=100)
    price = models.DecimalField(max_digits=10, decimal_places=4, default=0)
    published = models.DateTimeField(null=True)
    meta = models.JSONField(default=dict)

    class Meta:
        db_table = "articles"
        indexes = [models.Index(fields=["title"], name="by_title")]
