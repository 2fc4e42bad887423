"""Reading a request: within its limit, as clean JSON or a form, and with no unknown field."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, get_origin

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.params import Query
from fastapi.routing import APIRoute
from pydantic.fields import FieldInfo
from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect
from starlette.types import Message

from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.domain.limits import SOURCE_FILES
from roundtable.domain.text import clean_json
from roundtable.server.limits import Limits


class Fields:
    """The fields that a route takes. FastAPI would ignore any others, and the caller would not know."""

    def __init__(self, route: APIRoute) -> None:
        params = get_flat_params(route.dependant)
        self._in_query = {param.alias for param in params if isinstance(param.field_info, Query)}
        # A model refuses unknown fields by itself.
        self._has_query_model = any(map(_fields_of, route.dependant.query_params))
        self._has_body = route.body_field is not None
        self._in_form = _fields_of(route.body_field) if route.body_field else {}

    def check_query(self, names: Iterable[str]) -> None:
        if not self._has_query_model:
            _refuse("query", [name for name in names if name not in self._in_query])

    def check_json(self, body: Any) -> None:
        if body and not self._has_body:
            _refuse("body", list(body) if isinstance(body, dict) else [])
            raise InvalidInputError("This request takes no body.")

    def check_form(self, form: FormData) -> None:
        counts = Counter(name for name, _ in form.multi_items())
        _refuse("body", [name for name in counts if name not in self._in_form])
        for name, count in counts.items():
            if count > 1 and get_origin(self._in_form[name].annotation) is not list:
                raise InvalidInputError(f"The form has {count} fields named '{name}'. Send one in each request.")


def _fields_of(parameter: Any) -> dict[str, FieldInfo]:
    return getattr(parameter.field_info.annotation, "model_fields", {})


def _refuse(place: str, names: list[str]) -> None:
    if names:
        raise RequestValidationError([{"type": "extra_forbidden", "loc": (place, name)} for name in names[:5]])


class _CleanRequest(Request):
    parsed: Any = None

    async def json(self) -> Any:
        return self.parsed


async def with_body(request: Request, limits: Limits, fields: Fields, *, is_form: bool) -> Request:
    """Read and check the body, since FastAPI would turn any error on the way into a bare 400."""
    read = _CleanRequest(request.scope, _at_most(limits.upload_bytes if is_form else limits.body_bytes, request))
    try:
        if is_form:
            await _read_form(read, fields)
        elif body := await read.body():
            read.parsed = clean_json(json.loads(body, parse_constant=_not_a_number))
            fields.check_json(read.parsed)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The body is not valid {'form data' if is_form else 'JSON'}: {error}.") from None
    except ClientDisconnect:
        raise InvalidInputError("The request was cut off.") from None
    return read


async def within_limit(request: Request, limit: int) -> Request:
    """Read the body, for a protocol that parses it and words its mistakes by itself."""
    read = Request(request.scope, _at_most(limit, request))
    try:
        await read.body()
    except ClientDisconnect:
        raise InvalidInputError("The request was cut off.") from None
    return read


async def _read_form(request: Request, fields: Fields) -> None:
    form = await request.form(max_files=1_000, max_fields=SOURCE_FILES + 100)
    try:
        fields.check_form(form)
    except Exception:
        await form.close()
        raise


def _not_a_number(word: str) -> None:
    raise ValueError(f"it has no {word}")


def _at_most(limit: int, request: Request) -> Callable[[], Awaitable[Message]]:
    too_large = TooLargeError(f"The request's body is larger than the limit of {limit:,} bytes.")
    size = 0
    if (declared := request.headers.get("content-length", "")).isdecimal() and int(declared) > limit:
        raise too_large

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > limit:
            raise too_large
        return message

    return receive
