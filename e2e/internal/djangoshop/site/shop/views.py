"""The shop's pages, in both of Django's styles.

A function renders its template inside the request's transaction. A generic view's template is rendered
after the commit, so the queries that the template starts run in autocommit.
"""

from django.contrib.auth.decorators import login_required
from django.contrib.auth.mixins import LoginRequiredMixin
from django.core.paginator import Page, Paginator
from django.db.models import Avg, Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.generic import DetailView, ListView

from shop.forms import ReviewForm
from shop.models import Category, Order, Product, Review

PAGE_SIZE = 8


def page_of(request: HttpRequest, rows: QuerySet) -> Page:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


@login_required
def product_list(request: HttpRequest) -> HttpResponse:
    products = Product.objects.select_related("category")
    return render(request, "shop/product_list.html", {"title": "All products", "page_obj": page_of(request, products)})


@login_required
def category_detail(request: HttpRequest, slug: str) -> HttpResponse:
    category = get_object_or_404(Category, slug=slug)
    products = category.products.all()
    return render(request, "shop/product_list.html", {"title": category.name, "page_obj": page_of(request, products)})


@login_required
def product_detail(request: HttpRequest, pk: int) -> HttpResponse:
    product = get_object_or_404(Product.objects.select_related("category"), pk=pk)
    form = ReviewForm(request.POST or None, instance=Review(product=product, author=request.user))
    if form.is_valid():
        form.save()
        return redirect("product", pk=pk)
    context = {
        "product": product,
        "rating": product.reviews.aggregate(count=Count("id"), stars=Avg("stars")),
        "reviews": product.reviews.select_related("author")[:5],
        "form": form,
    }
    return render(request, "shop/product_detail.html", context)


class OrderList(LoginRequiredMixin, ListView):
    paginate_by = PAGE_SIZE

    def get_queryset(self) -> QuerySet[Order]:
        return self.request.user.orders.prefetch_related("lines")


class OrderDetail(LoginRequiredMixin, DetailView):
    def get_queryset(self) -> QuerySet[Order]:
        return self.request.user.orders.prefetch_related("lines__product")
