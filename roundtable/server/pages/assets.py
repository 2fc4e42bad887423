"""The scripts, the stylesheet and the icon, under an address that changes when any of them does."""

from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath

from fastapi import Response

from roundtable.domain.errors import NotFoundError
from roundtable.domain.text import fingerprint
from roundtable.report.rendering import asset

# In the order of the cascade.
_STYLES = ("controls", "frame", "questions", "run", "lists")
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@cache
def version() -> str:
    return fingerprint(_texts())[:12]


def response(asked_version: str, name: str) -> Response:
    if name not in _texts():
        raise NotFoundError("The web app has no such file.")
    lasting = {"Cache-Control": "max-age=31536000, immutable"} if asked_version == version() else None
    return Response(_texts()[name], media_type=_MEDIA_TYPES[PurePosixPath(name).suffix], headers=lasting)


@cache
def _texts() -> dict[str, str]:
    here = files(__package__)
    styles = [(here / "styles" / f"{name}.css").read_text(encoding="utf-8") for name in _STYLES]
    scripts = sorted((file for file in (here / "scripts").iterdir() if file.name.endswith(".js")), key=str)
    texts = {file.name: file.read_text(encoding="utf-8") for file in [*scripts, here / "styles" / "icon.svg"]}
    return texts | {"app.css": "\n".join([str(asset("shared.css").text), *styles])}
