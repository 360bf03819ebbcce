from django.contrib import admin

from shop.models import Category, Order, OrderLine, Product

admin.site.register(Category)


@admin.register(Product)
class ProductAdmin(admin.ModelAdmin):
    list_display = ["name", "category", "price"]
    list_filter = ["category"]
    list_per_page = 20


class OrderLineInline(admin.TabularInline):
    model = OrderLine
    raw_id_fields = ["product"]
    extra = 0


@admin.register(Order)
class OrderAdmin(admin.ModelAdmin):
    list_display = ["id", "customer", "placed"]
    list_per_page = 20
    raw_id_fields = ["customer"]
    inlines = [OrderLineInline]
