"""Putting the application together."""

import re
from collections.abc import Collection, Iterable, Sequence
from importlib.metadata import version
from os import PathLike
from typing import Any

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from roundtable.api import Roundtable, engine_of
from roundtable.domain import inputs
from roundtable.domain.errors import InvalidInputError
from roundtable.doors.operations import files_folder
from roundtable.runtime.requests import Launchable
from roundtable.runtime.service.catalog import Catalog
from roundtable.runtime.workers import pool
from roundtable.server.limits import Limits
from roundtable.server.middleware import HostCheck, SecurityHeaders
from roundtable.server.pages.routes import add_pages
from roundtable.server.problems import Problem, answer_with_problems
from roundtable.server.routes import ROUTERS
from roundtable.server.service import Authenticate, Service
from roundtable.server.webhooks.endpoint import endpoints

_DESCRIPTION = "Launch runs, watch them, and answer their questions. Errors are RFC 9457 problems with a `code`."


def create_app(
    rt: Roundtable,
    *,
    tables: Iterable[Launchable] = (),
    models: Sequence[str] = (),
    authenticate: Authenticate | None = None,
    worker: bool = True,
    concurrency: int = pool.CONCURRENCY,
    files: str | PathLike[str] | None = None,
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
    limits: Limits | None = None,
    pages: bool = True,
    webhooks: Iterable[str] = (),
    webhook_secret: str | None = None,
    webhook_hosts: Iterable[str] = (),
) -> FastAPI:
    """An ASGI application over `rt`. docs/server.md says what each argument does."""
    lists = {"tables": tables, "models": models, "hosts": hosts, "origins": origins}
    for name, given in {**lists, "webhooks": webhooks, "webhook_hosts": webhook_hosts}.items():
        if isinstance(given, str):
            raise InvalidInputError(f"{name} takes a list, even of one.")
    engine = engine_of(rt)
    service = Service(
        engine=engine,
        catalog=Catalog(engine, tables, models, files_folder(engine.db, files)),
        limits=limits or Limits(),
        authenticate=authenticate,
        origins=[_origin(origin) for origin in origins],
        concurrency=inputs.whole_number("concurrency", concurrency, 1, 30_000) if worker else 0,
        webhooks=endpoints(webhooks, webhook_secret, webhook_hosts),
    )
    app = _Application(
        title="Roundtable",
        version=version("roundtable-orchestrator"),
        description=_DESCRIPTION,
        lifespan=service.lifespan,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        # Both viewers load their scripts from another host.
        docs_url=None,
        redoc_url=None,
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)
    answer_with_problems(app)
    app.state.has_pages = pages
    if pages:
        add_pages(app)
    if origins:
        everything: dict[str, Any] = {name: ["*"] for name in ("allow_methods", "allow_headers", "expose_headers")}
        app.add_middleware(CORSMiddleware, allow_origins=list(service.origins), **everything)
    app.add_middleware(HostCheck, hosts=[_host(host) for host in hosts])
    app.add_middleware(SecurityHeaders)
    return app


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        return document


def _host(host: str) -> str:
    if "/" in host:
        raise InvalidInputError(f"'{host}' is not a host. Give only its name, such as panel.example.com.")
    return host


def _origin(origin: str) -> str:
    if not re.fullmatch(r"\*|https?://[^/\s*]+/?", origin):
        raise InvalidInputError(f"'{origin}' is not an origin. Give one such as https://app.example.com.")
    return origin.rstrip("/").lower()
