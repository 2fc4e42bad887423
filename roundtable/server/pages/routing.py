"""What all pages share. The caller is known as in the API, and a refusal is a page that says what to do."""

from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from roundtable.domain.errors import RoundtableError, UnauthorizedError
from roundtable.runtime.services import store_errors
from roundtable.server.callers import identify
from roundtable.server.logins import root_of
from roundtable.server.pages.rendering import page
from roundtable.server.problems import fit_to_show
from roundtable.server.routing import service_of


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                with store_errors():
                    request.state.caller = await identify(request, await service_of(request))
                    return await handle(request)
            except UnauthorizedError:
                return _to_login(request)
            except RoundtableError as error:
                return page(request, "refusal", error.status, error=fit_to_show(error))

        return guarded


def _to_login(request: Request) -> Response:
    root = root_of(request)
    wanted = quote(request.scope["path"]) + (f"?{request.url.query}" if request.url.query else "")
    return RedirectResponse(f"{root}login" + ("" if wanted == root else f"?{urlencode({'next': wanted})}"), 303)
