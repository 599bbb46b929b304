"""A read-only web server for this machine alone."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from sys import platform
from typing import Any, NamedTuple

from tiltyard.errors import ConfigError, TiltyardError

# A web page elsewhere can point a name of its own at this address, but not one of these.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "img-src blob: data:; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Response(NamedTuple):
    content: str | bytes
    kind: str = "text/html; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


def refusal(status: HTTPStatus, text: str) -> Response:
    return Response(text, "text/plain; charset=utf-8", status)


@contextmanager
def serving(respond: Callable[[str], Response | None], port: int) -> Iterator[str]:
    """Gives the address. `respond` is called with each request's path and query, on any thread."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            hosts = self.headers.get_all("Host", [])
            if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]):
                return self._send(refusal(HTTPStatus.FORBIDDEN, "Open this page as 127.0.0.1."))
            try:
                response = respond(self.path)
            except TiltyardError as error:
                response = refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
            return self._send(response or refusal(HTTPStatus.NOT_FOUND, "There is no such page."))

        def do_POST(self) -> None:
            self._send(refusal(HTTPStatus.METHOD_NOT_ALLOWED, "This page is read-only."))

        do_PUT = do_DELETE = do_PATCH = do_POST

        def handle(self) -> None:
            with suppress(ConnectionError):  # the tab was closed
                super().handle()

        def log_message(self, format: str, *args: Any) -> None:
            """Silent, since the page asks many times a second."""

        def _send(self, response: Response) -> None:
            content = response.content
            body = content.encode("utf-8", "replace") if isinstance(content, str) else content
            self.send_response(response.status)
            own = {"Content-Type": response.kind, "Content-Length": str(len(body))}
            for name, value in (_HEADERS | own).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    try:
        server = _Server(("127.0.0.1", port), Handler)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot serve on port {port}: {error}. Choose another --port.") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="page", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    """Unlike `ThreadingHTTPServer`, it looks up no host name, which can take long offline."""

    daemon_threads = True
    allow_reuse_address = platform != "win32"  # where that would share a port that is in use
