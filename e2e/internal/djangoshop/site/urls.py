from django.contrib import admin
from django.contrib.auth.views import LoginView
from django.urls import path

from shop import views

urlpatterns = [
    path("", views.product_list, name="products"),
    path("categories/<slug:slug>/", views.category_detail, name="category"),
    path("products/<int:pk>/", views.product_detail, name="product"),
    path("orders/", views.OrderList.as_view(), name="orders"),
    path("orders/<int:pk>/", views.OrderDetail.as_view(), name="order"),
    path("login/", LoginView.as_view(), name="login"),
    path("admin/", admin.site.urls),
]
