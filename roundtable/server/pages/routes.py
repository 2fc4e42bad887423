"""The pages."""

from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException

from roundtable.domain.access import Principal
from roundtable.domain.errors import NotFoundError
from roundtable.report.movement import movement_of
from roundtable.runtime import access
from roundtable.server.pages import assets
from roundtable.server.pages.rendering import page, wants_a_page
from roundtable.server.pages.routing import PageRoute
from roundtable.server.routing import Served, Who
from roundtable.server.service import Service

router = APIRouter(route_class=PageRoute, include_in_schema=False)
keyless = APIRouter(include_in_schema=False)


def add_pages(app: FastAPI) -> None:
    as_problem: Any = app.exception_handlers[HTTPException]

    async def no_such_route(request: Request, error: Exception) -> Any:
        if wants_a_page(request):
            return page(request, "refusal", 404, error=NotFoundError("There is no page at this address."))
        return await as_problem(request, error)

    app.include_router(router)
    app.include_router(keyless)
    app.add_exception_handler(404, no_such_route)


@router.get("/")
async def inbox_page(request: Request) -> Response:
    return page(request, "inbox")


@router.get("/new")
async def launch_page(request: Request, served: Served) -> Response:
    return page(request, "launch", tables=served.catalog.describe())


@router.get("/runs")
async def history_page(request: Request) -> Response:
    return page(request, "history")


@router.get("/runs/{run_id}")
async def run_page(run_id: str, request: Request, who: Who, served: Served) -> Response:
    return page(request, "run", tables=served.catalog.describe(), **await _run_and_movement(served, who, run_id))


@router.get("/runs/{run_id}/outcome")
async def outcome_part(run_id: str, request: Request, who: Who, served: Served) -> Response:
    """The parts of a run's page that the reports' macros draw, for the page to swap in."""
    return page(request, "outcome", **await _run_and_movement(served, who, run_id))


@router.get("/batches")
async def batches_page(request: Request) -> Response:
    return page(request, "batches")


@router.get("/batches/new")
async def upload_page(request: Request, served: Served) -> Response:
    return page(request, "upload", tables=served.catalog.describe())


@router.get("/batches/{batch_id}")
async def batch_page(batch_id: str, request: Request, who: Who, served: Served) -> Response:
    return page(request, "batch", batch=await served.batches.get(who, batch_id))


@router.get("/queue")
async def queue_page(request: Request, who: Who) -> Response:
    access.require_operator(who)
    return page(request, "queue")


@keyless.get("/static/{version}/{name}")
async def static_file(version: str, name: str) -> Response:
    return assets.response(version, name)


async def _run_and_movement(served: Service, who: Principal, run_id: str) -> dict[str, Any]:
    run, events = await served.engine.get_with_events(run_id, who)
    return {"run": run, "movement": movement_of(run, events)}
