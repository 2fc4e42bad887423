"""Making, checking and revoking keys. A secret is 256 random bits, so a plain hash of it is enough to store."""

import hashlib
import secrets
from collections.abc import Collection, Sequence
from typing import Any, Literal, get_args

from roundtable.domain import inputs
from roundtable.domain.access import Grant, Key, NewKey, Principal, Role
from roundtable.domain.errors import ForbiddenError, InvalidInputError, UnauthorizedError, nearest
from roundtable.runtime import access
from roundtable.runtime.queries import only
from roundtable.runtime.views import moment
from roundtable_store import Store
from roundtable_store.ids import new_id
from roundtable_store.keys import KeyRow as KeyRow
from roundtable_store.transaction import Transaction

Kind = Literal["key", "token", "login", "link"]

BEARER: tuple[Kind, ...] = ("key", "token")
MAX_TOKEN_SECONDS = 86_400
LINK_SECONDS = 86_400
LOGIN_SECONDS = 30 * 86_400

_LASTING: tuple[Kind, ...] = ("key", "login")


def principal(user_id: str, tenant_id: str, role: str, grants: Sequence[str] = ()) -> Principal:
    for word, kind, known in [(role, "role", Role), *((grant, "grant", Grant) for grant in grants)]:
        if word not in get_args(known):
            raise InvalidInputError(f"There is no {kind} '{word}'. {nearest(str(word), get_args(known))}")
    if grants and role != "service":
        raise InvalidInputError("Only a key with the role 'service' takes grants. An admin has them all.")
    user = inputs.name("user_id", user_id or "")
    tenant = inputs.name("tenant_id", tenant_id or "")
    return Principal.model_validate({"user_id": user, "tenant_id": tenant, "role": role, "grants": sorted(set(grants))})


async def create_key(store: Store, who: Principal, name: str | None) -> NewKey:
    name = inputs.name("name", name)
    return await store.writer.write(lambda tx: _issue(store, tx, "key", who, name=name))


async def login_link(store: Store, address: str, who: Principal) -> str:
    """A link to the server at this address, with a secret that `log_in` takes once."""
    link = await store.writer.write(lambda tx: _issue(store, tx, "link", who, seconds=LINK_SECONDS))
    return f"{address.rstrip('/')}/login?token={link.key}"


async def create_token(store: Store, who: Principal, parent: KeyRow | None, user_id: str, seconds: int) -> NewKey:
    if not who.may("users:act"):
        raise ForbiddenError("Making a token takes a service key with the grant users:act.")
    user = access.acting_for(who, user_id)
    seconds = inputs.whole_number("ttl_seconds", seconds, 1, MAX_TOKEN_SECONDS)
    return await store.writer.write(lambda tx: _issue(store, tx, "token", user, seconds=seconds, parent=parent))


async def log_in(store: Store, secret: str, kinds: Collection[Kind]) -> NewKey:
    """A browser's secret, in exchange for a key, a token or a link. It is revoked with a key that it came from."""
    given = await check(store, secret, kinds)

    async def change(tx: Transaction) -> NewKey | None:
        if given.kind == "link" and not await store.keys.revoke(tx, given.id):
            return None
        parent = None if given.kind == "link" else given
        return await _issue(store, tx, "login", principal_of(given), seconds=LOGIN_SECONDS, parent=parent)

    if not (login := await store.writer.write(change)):
        raise UnauthorizedError("This link has been used.")
    return login


async def check(store: Store, secret: str, kinds: Collection[Kind]) -> KeyRow:
    key = await store.keys.valid(_hashed(secret), store.clock.now())
    if key is None or key.kind not in kinds:
        raise UnauthorizedError("This key is unknown, revoked or expired. `roundtable keys create` makes a new one.")
    return key


async def still_valid(store: Store, ids: Collection[str]) -> set[str]:
    return await store.keys.still_valid(ids, store.clock.now())


async def has_made_link(store: Store) -> bool:
    return bool(await store.keys.of_kinds(["link"], None))


async def log_out(store: Store, login_id: str) -> None:
    await store.writer.write(lambda tx: store.keys.revoke(tx, login_id))


async def list_keys(store: Store, tenant_id: str | None) -> list[Key]:
    return [Key(**_shown(key)) for key in await store.keys.of_kinds(_LASTING, inputs.name("tenant_id", tenant_id))]


async def revoke(store: Store, key_id: str, tenant_id: str | None) -> Key:
    async def find() -> KeyRow:
        return await only("key", key_id, lambda start: store.keys.of_kinds(_LASTING, tenant_id, start), lambda k: k.id)

    key = await find()
    await store.writer.write(lambda tx: store.keys.revoke(tx, key.id))
    return Key(**_shown(await find()))


def principal_of(key: KeyRow) -> Principal:
    return Principal.model_validate({name: getattr(key, name) for name in Principal.model_fields})


async def _issue(
    store: Store,
    tx: Transaction,
    kind: Kind,
    who: Principal,
    *,
    seconds: float | None = None,
    parent: KeyRow | None = None,
    name: str | None = None,
) -> NewKey:
    secret = f"rt_{secrets.token_urlsafe(32)}"
    key_id = new_id()
    ends = [seconds and tx.now + seconds, parent and parent.expires_at]
    key = KeyRow(
        id=key_id,
        hash=_hashed(secret),
        kind=kind,
        root_id=parent.root_id if parent else key_id,
        name=name,
        created_at=tx.now,
        expires_at=min((end for end in ends if isinstance(end, float)), default=None),
        **who.model_dump(mode="json"),
    )
    await store.keys.remove_expired(tx)
    store.keys.add(tx, key)
    return NewKey(**_shown(key), key=secret)


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _shown(key: KeyRow) -> dict[str, Any]:
    fields = {name: getattr(key, name) for name in Key.model_fields}
    return fields | {name: value and moment(value) for name, value in fields.items() if name.endswith("_at")}
