"""Keys, tokens, browser logins and the login link that `roundtable serve` prints."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field, StrictInt

from roundtable.domain.access import Grant, Key, NewKey, Principal, Role
from roundtable.domain.errors import InvalidInputError, UnauthorizedError
from roundtable.runtime import access, keys
from roundtable.runtime.services import store_errors
from roundtable.server.callers import bearer_of, csrf_token_for, identify, root_of, set_login
from roundtable.server.pages.rendering import page, wants_a_page
from roundtable.server.routing import CallerDep, Page, ServiceDep, Who, api_router
from roundtable.server.service import Service

router = api_router("keys")
keyless = APIRouter(include_in_schema=False)


class Me(Principal, frozen=True):
    csrf_token: str | None = Field(description="With a cookie: what to send as X-CSRF-Token with each change.")


class KeyRequest(BaseModel, extra="forbid"):
    user_id: str
    role: Role = "user"
    grants: list[Grant] = []
    name: str | None = None


class TokenRequest(BaseModel, extra="forbid"):
    user_id: str
    ttl_seconds: StrictInt = Field(900, ge=1, le=keys.MAX_TOKEN_SECONDS)


@router.get("/me")
async def me(caller: CallerDep) -> Me:
    return Me(**dict(caller.who), csrf_token=caller.csrf_token)


@router.post("/login")
async def log_in(request: Request, response: Response, caller: CallerDep, service: ServiceDep) -> Me:
    """Exchange a key or a token for a cookie, which ends when that is revoked or expires."""
    if not (caller.key and (secret := bearer_of(request))) or caller.who != keys.principal_of(caller.key):
        raise InvalidInputError("Log in with the user's own key or token, as `Authorization: Bearer KEY`.")
    set_login(response, request, login := await keys.log_in(service.store, secret, keys.BEARER))
    return Me(**dict(caller.who), csrf_token=csrf_token_for(login.key))


@router.post("/logout", status_code=204)
async def log_out(request: Request, response: Response, caller: CallerDep, service: ServiceDep) -> None:
    """End the cookie's login."""
    if caller.key and caller.key.kind == "login":
        await keys.log_out(service.store, caller.key.id)
    set_login(response, request, None)


@router.post("/tokens", status_code=201)
async def create_token(body: TokenRequest, caller: CallerDep, service: ServiceDep) -> NewKey:
    """With `users:act`: a short-lived key for a user of the same tenant."""
    return await keys.create_token(service.store, caller.who, caller.key, body.user_id, body.ttl_seconds)


@router.post("/keys", status_code=201)
async def create_key(body: KeyRequest, who: Who, service: ServiceDep) -> NewKey:
    """For admins, in their own tenant."""
    access.require_admin(who)
    holder = keys.principal(body.user_id, who.tenant_id, body.role, body.grants)
    return await keys.create_key(service.store, holder, body.name)


@router.get("/keys")
async def list_keys(who: Who, service: ServiceDep) -> Page[Key]:
    """For admins: the tenant's keys and browser logins."""
    access.require_admin(who)
    return Page(items=await keys.list_keys(service.store, who.tenant_id))


@router.delete("/keys/{key_id}")
async def revoke_key(key_id: str, who: Who, service: ServiceDep) -> Key:
    """For admins. The tokens and logins that came from it end too."""
    access.require_admin(who)
    return await keys.revoke(service.store, key_id, who.tenant_id)


@keyless.get("/login")
async def follow_link(request: Request, service: ServiceDep, token: str = "") -> Response:
    service.rate.count(request.client and request.client.host)
    with store_errors():
        try:
            login = await keys.log_in(service.store, token, ["link"])
        except UnauthorizedError:
            if not wants_a_page(request):
                raise
            return await _login_page(request, service, had_link=bool(token))
    set_login(response := RedirectResponse(root_of(request), 303), request, login)
    return response


async def _login_page(request: Request, service: Service, *, had_link: bool) -> Response:
    try:
        known_as = (await identify(request, service)).who.user_id
    except UnauthorizedError:
        known_as = None
    return page(
        request,
        "login",
        401 if had_link else 200,
        had_link=had_link,
        known_as=known_as,
        is_hosted=service.authenticate is not None,
        address=f"{request.url.scheme}://{request.url.netloc}{root_of(request)}".rstrip("/"),
    )
