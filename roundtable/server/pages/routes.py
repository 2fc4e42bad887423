"""The pages. The caller is known as in the API, and a refusal is a page that says what to do."""

from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from roundtable.domain.errors import NotFoundError, RoundtableError, UnauthorizedError
from roundtable.domain.events import Event
from roundtable.domain.listing import RowQuery
from roundtable.domain.runs import Run
from roundtable.doors.replies import fit_to_show
from roundtable.files.cells import text_of
from roundtable.fitting.examples import FEWEST_LABELS
from roundtable.report.movement import movement_of
from roundtable.report.wording import models_in
from roundtable.runtime import access
from roundtable.runtime.service import outputs
from roundtable.runtime.service.review_cards import review_card
from roundtable.runtime.services import store_errors
from roundtable.server.callers import identify, root_of
from roundtable.server.pages.rendering import page, static_response, wants_a_page
from roundtable.server.routing import ServiceDep, Who, service_of
from roundtable.server.service import Service


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                with store_errors():
                    request.state.caller = await identify(request, await service_of(request))
                    return await handle(request)
            except UnauthorizedError as error:
                if error.code == "another_user":  # Only a script can be told so.
                    raise
                return _to_login(request)
            except RoundtableError as error:
                return page(request, "refusal", error.status, error=fit_to_show(error))

        return guarded


def _to_login(request: Request) -> Response:
    root = root_of(request)
    wanted = quote(request.scope["path"]) + (f"?{request.url.query}" if request.url.query else "")
    return RedirectResponse(f"{root}login" + ("" if wanted == root else f"?{urlencode({'next': wanted})}"), 303)


router = APIRouter(route_class=_PageRoute, include_in_schema=False)
keyless = APIRouter(include_in_schema=False)


def add_pages(app: FastAPI) -> None:
    as_problem: Any = app.exception_handlers[HTTPException]

    async def no_such_route(request: Request, error: Exception) -> Any:
        if wants_a_page(request):
            return page(request, "refusal", 404, error=NotFoundError("There is no page at this address."))
        return await as_problem(request, error)

    async def refused(request: Request, error: Exception) -> Any:
        """A link to a download that fails shows why."""
        if isinstance(error, RoundtableError) and request.headers.get("sec-fetch-dest") == "document":
            return page(request, "refusal", error.status, error=fit_to_show(error))
        return await as_problem(request, error)

    app.add_exception_handler(RoundtableError, refused)
    app.include_router(router)
    app.include_router(keyless)
    app.add_exception_handler(404, no_such_route)


@router.get("/")
async def inbox_page(request: Request) -> Response:
    return page(request, "inbox")


@router.get("/new")
async def launch_page(request: Request, service: ServiceDep) -> Response:
    return page(request, "launch", **_tables(service))


@router.get("/runs")
async def history_page(request: Request) -> Response:
    return page(request, "history")


@router.get("/runs/{run_id}")
async def run_page(run_id: str, request: Request, who: Who, service: ServiceDep) -> Response:
    run, events = await service.engine.get_with_events(run_id, who)
    given = await outputs.given_to(service.services, who, run.id, events)
    batch_id = run.batch and await service.batches.id_of(who, run.batch)
    return page(request, "run", batch_id=batch_id, given=given, **_tables(service), **_facts_of_run(run, events))


@router.get("/runs/{run_id}/outcome")
async def outcome_part(run_id: str, request: Request, who: Who, service: ServiceDep) -> Response:
    """The parts of a run's page that the reports' macros draw, for the page to swap in."""
    return page(request, "outcome", **_facts_of_run(*await service.engine.get_with_events(run_id, who)))


@router.get("/runs/{run_id}/review-card")
async def review_card_part(run_id: str, request: Request, who: Who, service: ServiceDep) -> Response:
    """A result as a reviewer sees it, for the review page to swap in."""
    card = await review_card(service.services, who, run_id)
    run = card.run
    item = await service.batches.lister.item_of(run.batch, run.id) if run.batch else None
    texts = {name: text_of(cell).strip() for name, cell in item.row.cells.items()} if item else {}
    others = {name: text for name, text in texts.items() if text not in ("", run.task)}
    return page(request, "review_card", card=card, item=item, cells=others)


@router.get("/batches")
async def batches_page(request: Request) -> Response:
    return page(request, "batches")


@router.get("/batches/new")
async def upload_page(request: Request, service: ServiceDep) -> Response:
    return page(request, "upload", **_tables(service))


@router.get("/batches/{batch_id}")
async def batch_page(batch_id: str, request: Request, who: Who, service: ServiceDep) -> Response:
    batch = await service.batches.get(who, batch_id)
    models = [] if batch.is_local else service.catalog.models_used(batch.table, batch.model)
    return page(request, "batch", batch=batch, models=models)


@router.get("/batches/{batch_id}/review")
async def review_page(batch_id: str, request: Request, who: Who, service: ServiceDep, order: str = "") -> Response:
    batch = await service.batches.get(who, batch_id)
    order = "random" if order == "random" else "least_sure"
    return page(request, "review", batch=batch, order=order, fewest_labels=FEWEST_LABELS)


@router.get("/batches/{batch_id}/calibrate")
async def calibrate_page(batch_id: str, request: Request, who: Who, service: ServiceDep) -> Response:
    listing = await service.batches.lister.page(await service.batches.name_of(who, batch_id), RowQuery(limit=0))
    return page(request, "calibrate", batch=await service.batches.get(who, batch_id), listing=listing)


@router.get("/queue")
async def queue_page(request: Request, who: Who) -> Response:
    access.require_operator(who)
    return page(request, "queue")


@keyless.get("/static/{version}/{name}")
async def static_file(version: str, name: str) -> Response:
    return static_response(version, name)


def _tables(service: Service) -> dict[str, Any]:
    return {"tables": service.catalog.describe(), "own_models": service.catalog.own_models()}


def _facts_of_run(run: Run, events: list[Event]) -> dict[str, Any]:
    last = events[-1].data if events else {}
    stopped_by = last.get("cancelled_by") or last.get("taken_over_by")
    return {"run": run, "movement": movement_of(run, events), "models": models_in(events), "stopped_by": stopped_by}
