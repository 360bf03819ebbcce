"""Makes the shop in an empty database, and prints its visitors and their paths as JSON."""

import json
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from random import Random

import django
from django.core.management import call_command

django.setup()

# Models can be imported only after the setup.
from django.contrib.auth.hashers import make_password  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402

from shop.models import Category, Order, OrderLine, Product, Review  # noqa: E402

CATEGORIES = ["Books", "Café", "Games", "Garden", "Kitchen", "Music", "Sports", "Tools"]
CUSTOMERS = 200
PRODUCTS = 400
REVIEWS = 3000
ORDERS = 2000
VISITING_CUSTOMERS = 12
PASSWORD = "not a secret"
OPENING_DAY = datetime(2024, 1, 1, tzinfo=timezone.utc)

# The seed is fixed, so that every run has the same rows and the same visits.
random = Random(1)


def ids(count: int) -> range:
    return range(1, count + 1)


def any_id(count: int) -> int:
    return random.randint(1, count)


def create_tables() -> None:
    # The shop has no migrations. Its tables come second, because they refer to that of the users.
    call_command("migrate", verbosity=0)
    call_command("migrate", run_syncdb=True, verbosity=0)


def create_users() -> None:
    password = make_password(PASSWORD)
    User.objects.bulk_create(User(id=i, username=f"customer{i}", password=password) for i in ids(CUSTOMERS))
    User.objects.create_superuser("manager", password=PASSWORD)


def create_catalogue() -> None:
    Category.objects.bulk_create(
        Category(id=i, name=name, slug=f"category-{i}") for i, name in enumerate(CATEGORIES, start=1)
    )
    Product.objects.bulk_create(
        Product(
            id=i,
            category_id=any_id(len(CATEGORIES)),
            name=f"Product {i:03}",
            description=f"All about product {i}. " * 10,
            price=Decimal(random.randint(100, 9999)) / 100,
        )
        for i in ids(PRODUCTS)
    )
    Review.objects.bulk_create(
        Review(
            product_id=any_id(PRODUCTS),
            author_id=any_id(CUSTOMERS),
            stars=random.randint(1, 5),
            text=f"Review {i} ★",
            written=OPENING_DAY + timedelta(hours=i),
        )
        for i in ids(REVIEWS)
    )


def create_orders() -> None:
    Order.objects.bulk_create(
        Order(id=i, customer_id=1 + i % CUSTOMERS, placed=OPENING_DAY + timedelta(hours=i)) for i in ids(ORDERS)
    )
    OrderLine.objects.bulk_create(
        OrderLine(order_id=order, product_id=product, quantity=random.randint(1, 3))
        for order in ids(ORDERS)
        for product in random.sample(ids(PRODUCTS), 3)
    )


def customer_paths(customer: User) -> list[str]:
    return [
        f"/?page={random.randint(1, 5)}",
        f"/categories/category-{any_id(len(CATEGORIES))}/?page={random.randint(1, 2)}",
        f"/products/{any_id(PRODUCTS)}/",
        f"/products/{any_id(PRODUCTS)}/",
        "/orders/",
        f"/orders/{customer.orders.latest('placed').pk}/",
    ]


def manager_paths() -> list[str]:
    return [
        "/admin/",
        "/admin/shop/product/",
        "/admin/shop/product/?category__id__exact=2",
        f"/admin/shop/product/{any_id(PRODUCTS)}/change/",
        "/admin/shop/order/?p=2",
        f"/admin/shop/order/{any_id(ORDERS)}/change/",
        "/admin/auth/user/?q=customer19",
    ]


def print_visitors() -> None:
    customers = User.objects.order_by("id")[:VISITING_CUSTOMERS]
    paths = {customer.username: customer_paths(customer) for customer in customers}
    paths["manager"] = manager_paths()
    print(json.dumps([{"username": name, "password": PASSWORD, "paths": own} for name, own in paths.items()]))


create_tables()
create_users()
create_catalogue()
create_orders()
print_visitors()
