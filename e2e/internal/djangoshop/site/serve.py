"""One worker of the shop. Like Gunicorn's default worker, it renders one page at a time."""

import sys
from wsgiref.simple_server import WSGIRequestHandler, make_server

from django.core.wsgi import get_wsgi_application


class QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """Prints nothing, because nobody reads standard error after its first line."""


server = make_server("127.0.0.1", 0, get_wsgi_application(), handler_class=QuietHandler)
print(f"http://127.0.0.1:{server.server_port}", file=sys.stderr, flush=True)
server.serve_forever()
