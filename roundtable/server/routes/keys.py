"""Keys, tokens and browser logins."""

from fastapi import Request, Response
from pydantic import BaseModel, Field, StrictInt

from roundtable.domain.access import Grant, Key, NewKey, Principal, Role
from roundtable.domain.errors import InvalidInputError
from roundtable.runtime import access, keys
from roundtable.server.callers import bearer_of, csrf_token_for
from roundtable.server.logins import set_login
from roundtable.server.paging import Page
from roundtable.server.routing import Calling, Served, Who, api_router

router = api_router("keys")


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
async def me(caller: Calling) -> Me:
    return Me(**dict(caller.who), csrf_token=caller.csrf_token)


@router.post("/login")
async def log_in(request: Request, response: Response, caller: Calling, served: Served) -> Me:
    """Exchange a key or a token for a cookie, which ends when that is revoked or expires."""
    if not (caller.key and (secret := bearer_of(request))) or caller.who != keys.principal_of(caller.key):
        raise InvalidInputError("Log in with the user's own key or token, as `Authorization: Bearer KEY`.")
    set_login(response, request, login := await keys.log_in(served.store, secret, keys.BEARER))
    return Me(**dict(caller.who), csrf_token=csrf_token_for(login.key))


@router.post("/logout", status_code=204)
async def log_out(request: Request, response: Response, caller: Calling, served: Served) -> None:
    """End the cookie's login."""
    if caller.key and caller.key.kind == "login":
        await keys.log_out(served.store, caller.key.id)
    set_login(response, request, None)


@router.post("/tokens", status_code=201)
async def create_token(body: TokenRequest, caller: Calling, served: Served) -> NewKey:
    """With `users:act`: a short-lived key for a user of the same tenant."""
    return await keys.create_token(served.store, caller.who, caller.key, body.user_id, body.ttl_seconds)


@router.post("/keys", status_code=201)
async def create_key(body: KeyRequest, who: Who, served: Served) -> NewKey:
    """For admins, in their own tenant."""
    access.require_admin(who)
    holder = keys.principal(body.user_id, who.tenant_id, body.role, body.grants)
    return await keys.create_key(served.store, holder, body.name)


@router.get("/keys")
async def list_keys(who: Who, served: Served) -> Page[Key]:
    """For admins: the tenant's keys and browser logins."""
    access.require_admin(who)
    return Page(items=await keys.list_keys(served.store, who.tenant_id))


@router.delete("/keys/{key_id}")
async def revoke_key(key_id: str, who: Who, served: Served) -> Key:
    """For admins. The tokens and logins that came from it end too."""
    access.require_admin(who)
    return await keys.revoke(served.store, key_id, who.tenant_id)
