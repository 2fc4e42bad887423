"""The web app's responses: pages from templates, and the static files that those load."""

from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader

from roundtable.domain.errors import NotFoundError
from roundtable.domain.text import clean_text, fingerprint
from roundtable.report import wording
from roundtable.report.rendering import asset, environment
from roundtable.server.callers import Caller, page_user, root_of

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    # So that only `fromServer` in dom.js can turn text into elements.
    "require-trusted-types-for 'script'; trusted-types server"
)

# In the order of the cascade.
_STYLES = ("controls", "frame", "questions", "run", "lists", "rows", "review")
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def page(request: Request, name: str, status: int = 200, **values: Any) -> Response:
    root = root_of(request)
    caller: Caller | None = getattr(request.state, "caller", None)
    who = caller and caller.who
    csrf = caller and caller.csrf_token
    for_scripts = {"root": root, "me": who and who.model_dump(), "csrf": csrf, "words": wording.FOR_SCRIPTS}
    for_scripts["pageUser"] = who and page_user(who)
    frame = {"root": root, "static": f"{root}static/{_version()}/", "who": who, "for_scripts": for_scripts}
    text = _templates().get_template(f"{name}.html").render(frame | values)
    return HTMLResponse(clean_text(text), status, {"Content-Security-Policy": _POLICY})


def wants_a_page(request: Request) -> bool:
    return request.app.state.has_pages and "text/html" in request.headers.get("accept", "")


@cache
def _templates() -> Environment:
    """The pages' templates, in which the reports' macros and filters can be used."""
    reports = environment("html")
    assert reports.loader
    return reports.overlay(loader=ChoiceLoader([PackageLoader(__package__), reports.loader]))


@cache
def _version() -> str:
    """A part of the static files' address, which changes when any of them does."""
    return fingerprint(_static_files())[:12]


def static_response(asked_version: str, name: str) -> Response:
    if name not in _static_files():
        raise NotFoundError("The web app has no such file.")
    lasting = {"Cache-Control": "max-age=31536000, immutable"} if asked_version == _version() else None
    return Response(_static_files()[name], media_type=_MEDIA_TYPES[PurePosixPath(name).suffix], headers=lasting)


@cache
def _static_files() -> dict[str, str]:
    here = files(__package__)
    styles = [(here / "styles" / f"{name}.css").read_text(encoding="utf-8") for name in _STYLES]
    scripts = sorted((file for file in (here / "scripts").iterdir() if file.name.endswith(".js")), key=str)
    texts = {file.name: file.read_text(encoding="utf-8") for file in [*scripts, here / "styles" / "icon.svg"]}
    return texts | {"app.css": "\n".join([str(asset("shared.css").text), *styles])}
