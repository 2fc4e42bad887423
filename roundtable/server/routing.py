"""What all routes under /v1 share: their dependencies, their guard, and the paging of lists."""

import json
from collections.abc import Callable, Coroutine, Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.params import Form
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.errors import InvalidInputError, InvalidTableError, NotFoundError
from roundtable.domain.flow import Definition
from roundtable.domain.limits import HTTP_PAGE
from roundtable.runtime.services import store_errors
from roundtable.server import problems
from roundtable.server.callers import Caller, identify
from roundtable.server.requests import Fields, with_body
from roundtable.server.service import Service

Limit = Annotated[int, Query(ge=1, le=HTTP_PAGE)]

T = TypeVar("T")


async def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    await service.start()
    return service


async def identified(request: Request) -> Service:
    """Find out who sent the request, before any of its body is read. Returns the running service."""
    with store_errors():
        service = await service_of(request)
        request.state.caller = await identify(request, service)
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


ServiceDep = Annotated[Service, Depends(service_of)]
CallerDep = Annotated[Caller, Depends(_caller)]
Who = Annotated[Principal, Depends(_who)]
IdempotencyKey = Annotated[str | None, Depends(_idempotency_key)]


def table_at(service: Service, name: str, code: str | None = None) -> Definition:
    """The table that another protocol takes for a thing to be found, such as a model or an agent."""
    try:
        return service.catalog.table(name)
    except InvalidTableError as error:
        raise NotFoundError(error.message, code=code) from None


def api_router(tag: str) -> APIRouter:
    # The dependency only tells the OpenAPI document of the key.
    bearer = Depends(HTTPBearer(auto_error=False, scheme_name="key"))
    return APIRouter(
        prefix="/v1", tags=[tag], route_class=GuardedRoute, dependencies=[bearer], responses=problems.DOCUMENTED
    )


class GuardedRoute(APIRoute):
    """A route that identifies the caller before it reads any of the body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        fields = Fields(self)
        is_form = self.body_field is not None and isinstance(self.body_field.field_info, Form)

        async def guarded(request: Request) -> Response:
            with store_errors():
                service = await identified(request)
                fields.check_query(request.query_params)
                if request.method == "POST":
                    request = await with_body(request, service.limits, fields, is_form=is_form)
                return await handle(request)

        return guarded


class Page(BaseModel, Generic[T]):
    """If there is more, `next` is what to send as `after`."""

    items: list[T]
    next: str | None = None


class Filters(BaseModel, extra="forbid"):
    user_id: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    batch: str | None = None
    metadata: str | None = Field(None, description="A JSON object, all of whose entries the run's metadata has.")
    search: str | None = Field(None, description="Words that the task has.")

    def keywords(self) -> dict[str, Any]:
        try:
            metadata = None if self.metadata is None else json.loads(self.metadata)
        except (ValueError, RecursionError):
            raise InvalidInputError('The metadata filter must be a JSON object, such as {"team": "a"}.') from None
        return {name: getattr(self, name) for name in Filters.model_fields} | {"metadata": metadata}


class Paged(Filters):
    limit: int = Field(100, ge=1, le=HTTP_PAGE)
    after: str | None = None


def page_of(found: Sequence[T], limit: int, cursor_of: Callable[[T], object]) -> Page[T]:
    """Make a page of `found`, which has one more than `limit` if there is a next page."""
    return Page(items=list(found[:limit]), next=str(cursor_of(found[limit - 1])) if len(found) > limit else None)
