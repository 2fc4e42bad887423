"""Responses that are files. Models and users wrote them, so none may act as a page of this server."""

from collections.abc import Iterator
from typing import IO, Any
from urllib.parse import quote

from fastapi import Response
from starlette.responses import StreamingResponse

from roundtable.report.rendering import Format

_REPORTS = {"html": ("text/html", "html"), "markdown": ("text/markdown", "md")}
_CHUNK_BYTES = 1 << 16

A_FILE: dict[int | str, dict[str, Any]] = {
    200: {"description": "The file.", "content": {"application/octet-stream": {}}}
}
A_PICTURE: dict[int | str, dict[str, Any]] = {
    200: {"description": "The picture.", "content": {f"image/{kind}": {} for kind in ("png", "jpeg", "webp")}}
}
A_REPORT: dict[int | str, dict[str, Any]] = {
    200: {"description": "The report.", "content": {media_type: {} for media_type, _ in _REPORTS.values()}}
}


def attachment(file: IO[bytes], name: str) -> Response:
    """Stream a file as a download, and close it."""

    def chunks() -> Iterator[bytes]:
        with file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    return StreamingResponse(chunks(), media_type="application/octet-stream", headers=_named("attachment", name))


def report(text: str, format: Format, stem: str) -> Response:  # noqa: A002
    media_type, suffix = _REPORTS[format]
    # The report has a policy of its own. The sandbox keeps its script from this server's cookies.
    policy = {"Content-Security-Policy": "sandbox allow-scripts allow-popups; frame-ancestors 'none'"}
    return Response(text, media_type=media_type, headers=_named("inline", f"{stem}.{suffix}") | policy)


def _named(disposition: str, name: str) -> dict[str, str]:
    return {"Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(name, safe='')}"}
