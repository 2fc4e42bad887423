"""Reading a request's body: within its limit, as clean JSON or a form, and with no unknown field."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Message

from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.domain.limits import SOURCE_FILES
from roundtable.domain.text import clean_json
from roundtable.server.fields import Fields
from roundtable.server.limits import Limits


class _CleanRequest(Request):
    parsed: Any = None

    async def json(self) -> Any:
        return self.parsed


async def with_body(request: Request, limits: Limits, fields: Fields, *, is_form: bool) -> Request:
    """Read here, since FastAPI would turn any error on the way into a bare 400."""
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
