"""Who sent a request: by the application's own authentication, by a key, or by a browser's cookie."""

import hashlib
import hmac
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote_to_bytes

from fastapi import Request, Response

from roundtable.domain.access import NewKey, Principal
from roundtable.domain.errors import ForbiddenError, InvalidInputError, UnauthorizedError
from roundtable.runtime import access, keys
from roundtable.runtime.keys import LOGIN_SECONDS
from roundtable.server.service import Service

_READING = ("GET", "HEAD")


@dataclass(frozen=True, slots=True)
class Caller:
    who: Principal
    key: keys.KeyRow | None = None
    csrf_token: str | None = None


async def identify(request: Request, service: Service) -> Caller:
    """Find the caller, and count the request against their rate or, with no valid key, their address's."""
    try:
        caller = await _by_credentials(request, service)
    except UnauthorizedError:
        service.rate.count(request.client and request.client.host)
        raise
    if users := request.headers.getlist("on-behalf-of"):
        caller = replace(caller, who=access.acting_for(caller.who, _user_in(users)))
    service.rate.count((caller.who.tenant_id, caller.who.user_id))
    # A browser's tabs share one cookie, so a page says whom it was made for.
    if request.headers.get("x-page-user", page_user(caller.who)) != page_user(caller.who):
        raise UnauthorizedError(f"This browser is now logged in as {caller.who.user_id}.", code="another_user")
    return caller


def page_user(who: Principal) -> str:
    return f"{quote(who.tenant_id, safe='')}/{quote(who.user_id, safe='')}"


def bearer_of(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _cookie_name(request: Request) -> str:
    # Browsers share cookies between the ports of a host, where two servers would log each other out.
    return f"roundtable_{request.url.port}" if request.url.port else "roundtable"


def csrf_token_for(cookie: str) -> str:
    return hmac.new(cookie.encode(errors="replace"), b"csrf", hashlib.sha256).hexdigest()


async def _by_credentials(request: Request, service: Service) -> Caller:
    if (authenticate := service.authenticate) and (who := await authenticate(request)):
        _refuse_other_sites(request, service)
        return Caller(who)
    if secret := bearer_of(request):
        key = await keys.check(service.store, secret, keys.BEARER)
        return Caller(keys.principal_of(key), key)
    if cookie := request.cookies.get(_cookie_name(request)):
        key = await keys.check(service.store, cookie, ["login"])
        token = csrf_token_for(cookie)
        sent = request.headers.get("x-csrf-token", "").encode()
        if request.method not in _READING and not hmac.compare_digest(sent, token.encode()):
            raise ForbiddenError("A change with a cookie needs X-CSRF-Token. GET /v1/me gives the token.")
        return Caller(keys.principal_of(key), key, token)
    raise UnauthorizedError("Send a key as `Authorization: Bearer KEY`. `roundtable keys create` makes one.")


def _refuse_other_sites(request: Request, service: Service) -> None:
    """Refuse a change from another site's page, for which a browser also sends the application's cookie."""
    origin = request.headers.get("origin")
    if request.method in _READING or origin is None or origin in service.origins:
        return
    if origin.partition("://")[2] != request.headers.get("host"):
        raise ForbiddenError("A page of another origin may not make changes. Add it to create_app's `origins`.")


def _user_in(headers: list[str]) -> str:
    try:
        (header,) = headers
        return unquote_to_bytes(header.encode("latin-1")).decode()
    except ValueError:
        raise InvalidInputError("Send one On-Behalf-Of, with the user's id as percent-encoded UTF-8.") from None


def root_of(request: Request) -> str:
    """Where the application is mounted, with a slash at its end."""
    return f"{request.scope.get('root_path', '').rstrip('/')}/"


def set_login(response: Response, request: Request, login: NewKey | None) -> None:
    response.set_cookie(
        _cookie_name(request),
        login.key if login else "",
        max_age=LOGIN_SECONDS if login else 0,
        path=root_of(request),
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )
