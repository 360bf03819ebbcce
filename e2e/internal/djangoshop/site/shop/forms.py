from django.forms import ModelForm

from shop.models import Review


class ReviewForm(ModelForm):
    class Meta:
        model = Review
        fields = ["stars", "text"]
