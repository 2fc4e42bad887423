"""What all routes under /v1 share. The caller is known before any of the body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.params import Form
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.runtime.services import store_errors
from roundtable.server import problems
from roundtable.server.bodies import with_body
from roundtable.server.callers import Caller, identify
from roundtable.server.fields import Fields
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
        handle = super().get_route_handler()
        fields = Fields(self)
        is_form = self.body_field is not None and isinstance(self.body_field.field_info, Form)

        async def guarded(request: Request) -> Response:
            with store_errors():
                service = await service_of(request)
                request.state.caller = await identify(request, service)
                fields.check_query(request.query_params)
                if request.method == "POST":
                    request = await with_body(request, service.settings.limits, fields, is_form=is_form)
                return await handle(request)

        return guarded
