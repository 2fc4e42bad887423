"""The login link that `roundtable serve` prints."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from roundtable.runtime import keys
from roundtable.runtime.services import store_errors
from roundtable.server.logins import root_of, set_login
from roundtable.server.routing import Served

keyless = APIRouter(include_in_schema=False)


@keyless.get("/login")
async def follow_link(request: Request, served: Served, token: str = "") -> Response:
    served.rate.count(request.client and request.client.host)
    with store_errors():
        login = await keys.log_in(served.store, token, ["link"])
    set_login(response := RedirectResponse(root_of(request), 303), request, login)
    return response
