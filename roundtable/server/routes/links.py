"""The login link that `roundtable serve` prints, and the page for a browser that has none."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from roundtable.domain.errors import UnauthorizedError
from roundtable.runtime import keys
from roundtable.runtime.services import store_errors
from roundtable.server.callers import identify
from roundtable.server.logins import root_of, set_login
from roundtable.server.pages.rendering import page, wants_a_page
from roundtable.server.routing import Served
from roundtable.server.service import Service

keyless = APIRouter(include_in_schema=False)


@keyless.get("/login")
async def follow_link(request: Request, served: Served, token: str = "") -> Response:
    served.rate.count(request.client and request.client.host)
    with store_errors():
        try:
            login = await keys.log_in(served.store, token, ["link"])
        except UnauthorizedError:
            if not wants_a_page(request):
                raise
            return await _login_page(request, served, had_link=bool(token))
    set_login(response := RedirectResponse(root_of(request), 303), request, login)
    return response


async def _login_page(request: Request, served: Service, *, had_link: bool) -> Response:
    try:
        known_as = (await identify(request, served)).who.user_id
    except UnauthorizedError:
        known_as = None
    return page(
        request,
        "login",
        401 if had_link else 200,
        had_link=had_link,
        known_as=known_as,
        is_hosted=served.settings.authenticate is not None,
        address=f"{request.url.scheme}://{request.url.netloc}{root_of(request)}".rstrip("/"),
    )
