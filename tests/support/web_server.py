"""A small web site: real HTTP on a free loopback port.

    with WebServer({"/": "<p>Hello</p>", "/old": redirect("/")}) as site:
        await download(site.url + "/old", ["127.0.0.1"])

A page is a `Page`, its content alone, or a function from a `Request` to either. The function runs on the
request's own thread, so it may block.
"""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # Names are in lower case.
    body: bytes


@dataclass(frozen=True)
class Page:
    """Text is sent as HTML, a dict or a list as JSON, bytes as they are, and an iterator piece by piece."""

    content: Any = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


def redirect(location):
    return Page(status=302, headers={"Location": location})


class WebServer(ThreadingHTTPServer):
    """`pages` may be changed while it runs, and `requests` lists what it got. `tls` is an `SSLContext`."""

    def __init__(self, pages=(), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.requests = dict(pages), []
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        self.server.requests.append(request)
        page = self.server.pages.get(url.path, Page(status=404))
        page = page(request) if callable(page) else page
        with suppress(OSError):  # The client may leave early.
            self._send(page if isinstance(page, Page) else Page(page))

    def do_POST(self):
        self.do_GET()

    def _send(self, page):
        content, headers = page.content, {}
        if isinstance(content, str):
            content, headers["Content-Type"] = content.encode(), "text/html; charset=utf-8"
        elif isinstance(content, dict | list):
            content, headers["Content-Type"] = json.dumps(content).encode(), "application/json"
        if not isinstance(content, Iterator):
            content, headers["Content-Length"] = [content], str(len(content))
        self.send_response(page.status)
        for name, value in {**headers, **page.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in content:
            self.wfile.write(piece)

    def log_message(self, *_):
        pass
