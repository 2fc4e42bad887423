"""What operators and load balancers ask."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from roundtable.domain.errors import StorageError
from roundtable.domain.queue import QueueStatus
from roundtable.runtime import access
from roundtable.runtime.workers.status import is_reachable
from roundtable.server import problems
from roundtable.server.routing import ServiceDep, Who, api_router

router = api_router("operating")
keyless = APIRouter(tags=["operating"], responses={status: problems.DOCUMENTED[status] for status in (400, 503)})


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/queue")
async def queue(who: Who, service: ServiceDep) -> QueueStatus:
    """For operators: how the tenant's runs stand."""
    access.require_operator(who)
    return await service.engine.queue(who.tenant_id)


@keyless.head("/healthz", include_in_schema=False)
@keyless.get("/healthz")
async def health(service: ServiceDep) -> Health:
    """Whether the database answers and the server's background work goes on."""
    if not (service.is_healthy and await is_reachable(service.store)):
        raise StorageError("The server cannot do its work. Its log has the cause.", code="unhealthy")
    return Health()
