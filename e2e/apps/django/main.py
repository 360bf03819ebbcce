"""A blog on Django and PyMySQL. See ../README.md for how it is driven."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timezone
from decimal import Decimal
from threading import Barrier

import django
from django.core.management import call_command
from django.core.paginator import Paginator
from django.db import IntegrityError, connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Count, F, Sum

os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
django.setup()

from blog.models import Article, Author  # noqa: E402 (models load only after setup)


class Abandon(Exception):
    """Rolls back the atomic block that it leaves."""


def expect(label: str, got: object, want: object) -> None:
    print(f"{label}: {got!r}")
    if got != want:
        raise AssertionError(f"{label}: want {want!r}")


def titles(**filters: object) -> list[str]:
    return list(Article.objects.filter(**filters).order_by("title").values_list("title", flat=True))


def migrate() -> None:
    for _ in range(2):
        call_command("migrate", verbosity=0)
        applied = sorted(name for _, name in MigrationRecorder(connection).applied_migrations())
        expect("migrations", applied, ["0001_initial", "0002_meta"])

    introspection = connection.introspection
    expect("tables", introspection.table_names(), ["articles", "blog_author", "django_migrations"])
    with connection.cursor() as cursor:
        columns = introspection.get_table_description(cursor, "articles")
        keys = introspection.get_constraints(cursor, "articles")
    expect("columns", [c.name for c in columns], ["id", "author_id", "title", "price", "published", "meta"])
    indexed = sorted(key["columns"] for key in keys.values() if key["index"])
    expect("indexes", indexed, [["author_id"], ["id"], ["title"]])
    for column in columns:
        print(column)


def crud(author: Author) -> None:
    published = datetime(2024, 2, 29, 12, 30, 45, 123456, timezone.utc)
    created = Article.objects.create(author=author, title="Café 🚗", price=Decimal("9.5"), published=published)
    article = Article.objects.get(pk=created.pk)
    expect("read back", (article.title, str(article.price), article.published), ("Café 🚗", "9.5000", published))
    expect("its author", article.author.name, "Ada")

    # Unless the UPDATE counts matched rows, Django goes on to INSERT the row again.
    article.save()
    expect("saved unchanged", titles(), ["Café 🚗"])

    expect("updated", Article.objects.filter(pk=article.pk).update(price=F("price") * 2), 1)
    article.refresh_from_db()
    expect("new price", str(article.price), "19.0000")
    expect("deleted", article.delete()[0], 1)
    expect("still there", Article.objects.filter(pk=created.pk).exists(), False)


def transactions(author: Author) -> None:
    with transaction.atomic():
        outer = Article.objects.create(author=author, title="tx outer")
        with suppress(Abandon), transaction.atomic():
            Article.objects.create(author=author, title="tx undone")
            expect("inside the savepoint", titles(), ["tx outer", "tx undone"])
            raise Abandon
        code = None
        try:
            with transaction.atomic():
                Author.objects.create(email=author.email, name="Twin")
        except IntegrityError as error:
            code = error.args[0]
        expect("duplicate", code, 1062)
        with transaction.atomic():
            Article.objects.create(author=author, title="tx inner")
        expect("locked", Article.objects.select_for_update().get(pk=outer.pk).title, "tx outer")
    expect("committed", titles(), ["tx inner", "tx outer"])

    with suppress(Abandon), transaction.atomic():
        Article.objects.all().delete()
        raise Abandon
    expect("rolled back", titles(), ["tx inner", "tx outer"])
    expect("cleared", Article.objects.all().delete()[0], 2)


def bulk_insert(authors: list[Author]) -> None:
    articles = Article.objects.bulk_create(
        Article(author=authors[n % 2], title=f"part {n:02}", price=n, meta={"n": n, "tags": ["é", f"t{n % 10}"]})
        for n in range(25)
    )
    expect("inserted", Article.objects.count(), 25)
    if connection.features.can_return_rows_from_bulk_insert:
        stored = dict(Article.objects.values_list("pk", "title"))
        expect("ids match", stored == {a.pk: a.title for a in articles}, True)


def queries() -> None:
    expect("json value", Article.objects.get(title="part 03").meta, {"n": 3, "tags": ["é", "t3"]})
    expect("json path", titles(meta__n__gte=23), ["part 23", "part 24"])
    expect("json contains", titles(meta__tags__contains="t7"), ["part 07", "part 17"])

    pages = Paginator(Article.objects.order_by("-title"), 3)
    expect("pages", pages.num_pages, 9)
    expect("page 2", [a.title for a in pages.page(2)], ["part 21", "part 20", "part 19"])

    joined = Article.objects.select_related("author").order_by("title")[:2]
    expect("join", [(a.title, a.author.name) for a in joined], [("part 00", "Ada"), ("part 01", "Bo")])
    totals = Author.objects.annotate(n=Count("article"), total=Sum("article__price")).order_by("name")
    expect("totals", [(a.name, a.n, str(a.total)) for a in totals], [("Ada", 13, "156.0000"), ("Bo", 12, "144.0000")])


def tour() -> None:
    migrate()
    authors = [Author.objects.create(email=f"{name}@example.com", name=name) for name in ("Ada", "Bo")]
    crud(authors[0])
    transactions(authors[0])
    bulk_insert(authors)
    queries()


def serve_lookups(clients: int) -> None:
    call_command("migrate", verbosity=0)
    Article.objects.bulk_create(Article(pk=n, author_id=1, title=f"№{n}") for n in range(1, clients + 1))
    Article.objects.filter(pk=1).delete()

    # Django connects once per thread, and the barrier keeps a thread from taking two keys.
    together = Barrier(clients)

    def look_up(key: str) -> str:
        together.wait()
        try:
            return Article.objects.get(pk=int(key)).title
        except Article.DoesNotExist:
            return "none"

    with ThreadPoolExecutor(clients) as threads:
        for line in sys.stdin:
            print(*threads.map(look_up, line.split()), flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["lookups"]:
        serve_lookups(int(sys.argv[2]))
    else:
        tour()
