"""A blog on SQLAlchemy and PyMySQL. See ../README.md for how it is driven."""

import os
from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import JSON, ColumnElement, Engine, Numeric, String, create_engine, delete, func, inspect, make_url
from sqlalchemy import select, update
from sqlalchemy.dialects.mysql import DATETIME
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, joinedload, mapped_column, relationship


class Base(DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "authors"

    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str] = mapped_column(String(100), unique=True)
    name: Mapped[str] = mapped_column(String(100))


class Article(Base):
    __tablename__ = "articles"

    id: Mapped[int] = mapped_column(primary_key=True)
    author_id: Mapped[int]
    title: Mapped[str] = mapped_column(String(100), index=True)
    price: Mapped[Decimal] = mapped_column(Numeric(10, 4), default=0)
    published: Mapped[datetime | None] = mapped_column(DATETIME(fsp=6))
    meta: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)

    author: Mapped[Author] = relationship(primaryjoin="foreign(Article.author_id) == Author.id")


def expect(label: str, got: object, want: object) -> None:
    print(f"{label}: {got!r}")
    if got != want:
        raise AssertionError(f"{label}: want {want!r}")


def titles(session: Session, *conditions: ColumnElement[bool]) -> list[str]:
    return list(session.scalars(select(Article.title).where(*conditions).order_by(Article.title)))


def migrate(engine: Engine) -> None:
    for _ in range(2):
        Base.metadata.create_all(engine)
        expect("tables", sorted(inspect(engine).get_table_names()), ["articles", "authors"])

    inspector = inspect(engine)
    columns = inspector.get_columns("articles")
    expect("columns", [c["name"] for c in columns], ["id", "author_id", "title", "price", "published", "meta"])
    expect("indexes", [index["column_names"] for index in inspector.get_indexes("articles")], [["title"]])
    for column in columns:
        print(column)


def crud(session: Session, author: Author) -> None:
    published = datetime(2024, 2, 29, 12, 30, 45, 123456)
    created = Article(author=author, title="Café 🚗", price=Decimal("9.5"), published=published)
    session.add(created)
    session.flush()
    key = created.id
    session.commit()

    article = session.get_one(Article, key)
    expect("read back", (article.title, str(article.price), article.published), ("Café 🚗", "9.5000", published))
    expect("its author", article.author.name, "Ada")

    # The new value rounds to the stored one, and SQLAlchemy fails unless that UPDATE counts a row.
    article.price = Decimal("9.50001")
    session.commit()
    expect("saved unchanged", str(article.price), "9.5000")

    doubled = session.execute(update(Article).where(Article.id == key).values(price=Article.price * 2))
    expect("updated", doubled.rowcount, 1)
    session.commit()
    expect("new price", str(article.price), "19.0000")
    session.delete(article)
    session.commit()
    expect("after deleting", session.get(Article, key), None)


def transactions(session: Session, author: Author) -> None:
    session.add(Article(author=author, title="tx outer"))
    savepoint = session.begin_nested()
    session.add(Article(author=author, title="tx undone"))
    expect("inside the savepoint", titles(session), ["tx outer", "tx undone"])
    savepoint.rollback()

    code = None
    try:
        with session.begin_nested():
            session.add(Author(email=author.email, name="Twin"))
    except IntegrityError as error:
        code = error.orig.args[0]
    expect("duplicate", code, 1062)
    with session.begin_nested():
        session.add(Article(author=author, title="tx inner"))
    session.commit()
    expect("committed", titles(session), ["tx inner", "tx outer"])

    session.execute(delete(Article))
    session.rollback()
    expect("rolled back", titles(session), ["tx inner", "tx outer"])
    expect("cleared", session.execute(delete(Article)).rowcount, 2)
    session.commit()


def bulk_insert(session: Session, authors: list[Author]) -> None:
    articles = [
        Article(author=authors[n % 2], title=f"part {n:02}", price=n, meta={"n": n, "tags": ["é", f"t{n % 10}"]})
        for n in range(25)
    ]
    session.add_all(articles)
    session.flush()
    given = {article.id: article.title for article in articles}
    session.commit()
    expect("inserted", session.query(Article).count(), 25)
    expect("ids match", {row.id: row.title for row in session.query(Article.id, Article.title)} == given, True)


def queries(session: Session) -> None:
    expect("json value", session.query(Article).filter_by(title="part 03").one().meta, {"n": 3, "tags": ["é", "t3"]})
    expect("json number", titles(session, Article.meta["n"].as_integer() >= 23), ["part 23", "part 24"])
    expect("json path", titles(session, Article.meta[("tags", 1)].as_string() == "t7"), ["part 07", "part 17"])

    page = session.scalars(select(Article).order_by(Article.title.desc()).offset(3).limit(3))
    expect("page 2", [a.title for a in page], ["part 21", "part 20", "part 19"])

    joined = session.scalars(select(Article).options(joinedload(Article.author)).order_by(Article.title).limit(2))
    expect("join", [(a.title, a.author.name) for a in joined], [("part 00", "Ada"), ("part 01", "Bo")])
    totals = session.execute(
        select(Author.name, func.count(), func.sum(Article.price))
        .join_from(Article, Article.author)
        .group_by(Author.name)
        .order_by(Author.name)
    )
    expect("totals", [f"{name} {n} {total}" for name, n, total in totals], ["Ada 13 156.0000", "Bo 12 144.0000"])


def tour() -> None:
    engine = create_engine(make_url(os.environ["DATABASE_URL"]).set(drivername="mysql+pymysql"), pool_pre_ping=True)
    migrate(engine)
    with Session(engine) as session:
        authors = [Author(email=f"{name}@example.com", name=name) for name in ("Ada", "Bo")]
        session.add_all(authors)
        session.commit()
        crud(session, authors[0])
        transactions(session, authors[0])
        bulk_insert(session, authors)
        queries(session)
    engine.dispose()


if __name__ == "__main__":
    tour()
