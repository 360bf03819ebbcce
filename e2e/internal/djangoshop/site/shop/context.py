"""What every template is given."""

from django.http import HttpRequest
from django.middleware.csrf import get_token

from shop.models import Category


def menu(request: HttpRequest) -> dict[str, object]:
    return {"menu": Category.objects.all()}


def steady_csrf_token(request: HttpRequest) -> dict[str, object]:
    """Gives forms the visitor's CSRF secret as it is, which Django accepts too.

    Django would mask the secret at random, and then no two renderings of a page would have the same bytes.
    """
    get_token(request)  # This makes the secret, if the visitor has none yet.
    return {"csrf_token": request.META["CSRF_COOKIE"]}
