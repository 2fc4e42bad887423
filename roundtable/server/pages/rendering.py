"""Turning a template into a response. The reports' macros and filters are at hand in every one."""

from functools import cache
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader

from roundtable.domain.text import clean_text
from roundtable.report import wording
from roundtable.report.rendering import environment
from roundtable.server.callers import Caller
from roundtable.server.logins import root_of
from roundtable.server.pages import assets

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    # So that only `fromServer` in dom.js can turn text into elements.
    "require-trusted-types-for 'script'; trusted-types server"
)


def page(request: Request, name: str, status: int = 200, **values: Any) -> Response:
    root = root_of(request)
    caller: Caller | None = getattr(request.state, "caller", None)
    who = caller and caller.who
    csrf = caller and caller.csrf_token
    for_scripts = {"root": root, "me": who and who.model_dump(), "csrf": csrf, "words": wording.FOR_SCRIPTS}
    frame = {"root": root, "static": f"{root}static/{assets.version()}/", "who": who, "for_scripts": for_scripts}
    text = _templates().get_template(f"{name}.html").render(frame | values)
    return HTMLResponse(clean_text(text), status, {"Content-Security-Policy": _POLICY})


def wants_a_page(request: Request) -> bool:
    return request.app.state.has_pages and "text/html" in request.headers.get("accept", "")


@cache
def _templates() -> Environment:
    reports = environment("html")
    assert reports.loader
    return reports.overlay(loader=ChoiceLoader([PackageLoader(__package__), reports.loader]))
