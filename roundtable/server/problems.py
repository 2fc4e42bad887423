"""Every refusal as an RFC 9457 problem document, with the `code` that Python callers get."""

import math
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from roundtable.domain.errors import RateLimitedError, RoundtableError
from roundtable.domain.text import clean_text, excerpt
from roundtable.doors.replies import fit_to_show

MEDIA_TYPE = "application/problem+json"

_MEANINGS = {
    400: "The `Host` is not one of the server's.",
    401: "No valid key.",
    403: "The key's role does not allow it, or a CSRF token is missing.",
    404: "No such thing, or it is someone else's.",
    409: "It does not fit what is stored.",
    413: "Past a limit on size.",
    422: "Invalid input.",
    424: "Something that the server depends on has failed, such as an MCP server.",
    429: "Too many requests or open streams. See `Retry-After`.",
    503: "The database cannot be reached. It is safe to retry with the same `Idempotency-Key`.",
}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    for status, meaning in _MEANINGS.items()
}


class Problem(BaseModel):
    """`code` is for programs, and `detail` for people."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


def problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return _response(*_described(status, code, detail, headers))


def _described(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> tuple[Problem, Mapping[str, str]]:
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=clean_text(detail)), headers or {}


def _response(document: Problem, headers: Mapping[str, str]) -> Response:
    return JSONResponse(document.model_dump(), document.status, headers, MEDIA_TYPE)


def answer_with_problems(app: FastAPI) -> None:
    for kind in (RoundtableError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _as_problem)


async def _as_problem(request: Request, error: Exception) -> Response:
    return _response(*problem_of(request, error))


def problem_of(request: Request, error: Exception) -> tuple[Problem, Mapping[str, str]]:
    """What to tell the caller of an error, and the headers that go with it."""
    match error:
        case RateLimitedError():
            return _described(429, error.code, error.message, {"Retry-After": str(math.ceil(error.retry_after))})
        case RoundtableError():
            headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else None
            status = 503 if error.code == "closed" else error.status
            return _described(status, error.code, fit_to_show(error).message, headers)
        case RequestValidationError():
            return _described(422, "invalid_input", " ".join(map(_mistake, error.errors()[:5])))
        case HTTPException(status_code=404 | 405 as status):
            detail = f"There is no route {request.method} {excerpt(request.scope['path'], 200)}. See /openapi.json."
            return _described(status, "not_found" if status == 404 else "method_not_allowed", detail, error.headers)
        case HTTPException():
            return _described(422, "invalid_input", error.detail)
    return _described(500, "internal_error", "The server failed. Its log has the cause.")


def _mistake(found: Mapping[str, Any]) -> str:
    place, *path = found["loc"]
    if path:
        complaint = "There is no such field" if found["type"] == "extra_forbidden" else found["msg"]
        return f"{excerpt('.'.join(map(str, path)), 100)} (in the {place}): {complaint}."
    return "Send a JSON object, with Content-Type: application/json."
