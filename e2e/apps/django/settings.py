import os
from urllib.parse import urlsplit

import pymysql

pymysql.install_as_MySQLdb()

url = urlsplit(os.environ["DATABASE_URL"])

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.mysql",
        "HOST": url.hostname,
        "PORT": url.port,
        "USER": url.username,
        "PASSWORD": url.password,
        "NAME": url.path.removeprefix("/"),
        "OPTIONS": {"ssl_disabled": True},  # the merging test reads the packets
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["blog"]
TIME_ZONE = "UTC"
