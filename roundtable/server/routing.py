"""What all routes under /v1 share. The caller is known before any of the body is read."""

import json
from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.params import Form
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.requests import ClientDisconnect
from starlette.types import Message

from roundtable.domain.access import Principal
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.domain.limits import SOURCE_FILES
from roundtable.domain.text import clean_json
from roundtable.runtime import inputs
from roundtable.runtime.services import store_errors
from roundtable.server import problems
from roundtable.server.callers import Caller, identify
from roundtable.server.fields import Fields
from roundtable.server.limits import Limits
from roundtable.server.service import Service


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    await service.start()
    return service


async def _caller(
    request: Request,
    _: Annotated[
        str | None, Header(alias="On-Behalf-Of", description="With `users:act`: the user to act for, percent-encoded.")
    ] = None,
) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _who(caller: Annotated[Caller, Depends(_caller)]) -> Principal:
    return caller.who


async def _idempotency_key(
    key: Annotated[
        str | None, Header(alias="Idempotency-Key", description="The same request with the same key is done once.")
    ] = None,
) -> str | None:
    return inputs.name("Idempotency-Key", key)


Served = Annotated[Service, Depends(service_of)]
Calling = Annotated[Caller, Depends(_caller)]
Who = Annotated[Principal, Depends(_who)]
IdempotencyKey = Annotated[str | None, Depends(_idempotency_key)]


def api_router(tag: str) -> APIRouter:
    # The dependency only tells the OpenAPI document of the key.
    bearer = Depends(HTTPBearer(auto_error=False, scheme_name="key"))
    return APIRouter(prefix="/v1", tags=[tag], route_class=_Route, dependencies=[bearer], responses=problems.DOCUMENTED)


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, fields = super().get_route_handler(), Fields(self)
        is_form = self.body_field is not None and isinstance(self.body_field.field_info, Form)

        async def guarded(request: Request) -> Response:
            with store_errors():
                service = await service_of(request)
                request.state.caller = await identify(request, service)
                fields.check_query(request.query_params)
                if request.method == "POST":
                    request = await _with_body(request, service.settings.limits, fields, is_form=is_form)
                return await handle(request)

        return guarded


class _CleanRequest(Request):
    parsed: Any = None

    async def json(self) -> Any:
        return self.parsed


async def _with_body(request: Request, limits: Limits, fields: Fields, *, is_form: bool) -> Request:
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
    too_large, size = TooLargeError(f"The request's body is larger than the limit of {limit:,} bytes."), 0
    if (declared := request.headers.get("content-length", "")).isdecimal() and int(declared) > limit:
        raise too_large

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > limit:
            raise too_large
        return message

    return receive
