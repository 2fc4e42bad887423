"""Who may do what. What a caller may not see does not exist for it; what it sees but may not change is forbidden.

A caller of None has the database itself, and so may do everything.
"""

from collections.abc import Mapping
from typing import Any

from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.errors import ForbiddenError
from roundtable.runtime import queries
from roundtable_store import SessionRow, Store
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunFilter, RunRow


def visible_to(who: Principal | None) -> RunFilter:
    if who is None:
        return queries.ALL
    return RunFilter(tenant_id=who.tenant_id, user_id=None if who.oversees else who.user_id)


def acting_for(who: Principal, user_id: str) -> Principal:
    """The caller as that user, with a plain user's rights whatever that user's own keys allow."""
    user_id = inputs.name("user_id", user_id) or ""
    if user_id == who.user_id and not who.may("users:act"):
        return who
    if not who.may("users:act"):
        raise ForbiddenError("Acting for another user takes a service key with the grant users:act.")
    return Principal(user_id=user_id, tenant_id=who.tenant_id, via=None if user_id == who.user_id else who.user_id)


def require_operator(who: Principal) -> None:
    if not who.oversees:
        raise ForbiddenError("This takes an operator's or an admin's key.")


def require_admin(who: Principal | None) -> None:
    if who and who.role != "admin":
        raise ForbiddenError("This takes an admin's key.")


def require_owner(who: Principal | None, user_id: str) -> None:
    if who and who.user_id != user_id:
        raise ForbiddenError("Only its own user may do that. An operator may watch, cancel, resume and take over.")


async def visible_run(store: Store, who: Principal | None, run_id: str) -> RunRow:
    return await queries.find_run(store, run_id, visible_to(who))


async def own_run(store: Store, who: Principal | None, run_id: str) -> RunRow:
    row = await visible_run(store, who, run_id)
    require_owner(who, row.launch.user_id)
    return row


async def run_to_wake(store: Store, who: Principal, run_id: str) -> RunRow:
    if who.may("runs:resume"):
        return await queries.find_run(store, run_id, RunFilter(tenant_id=who.tenant_id))
    await visible_run(store, who, run_id)
    raise ForbiddenError("Waking a run by its receipt takes a service key with the grant runs:resume.")


async def own_pause(store: Store, who: Principal | None, pause_id: str) -> PauseRow:
    pause = await queries.find_pause(store, pause_id, visible_to(who))
    if who and who.oversees:
        require_owner(who, (await store.runs.get(pause.run_pk)).launch.user_id)
    return pause


async def visible_session(store: Store, who: Principal, session_id: str) -> SessionRow:
    return await queries.find_session(store, session_id, visible_to(who))


async def visible_among(store: Store, who: Principal | None, filters: Mapping[str, Any]) -> RunFilter | None:
    """The filters, narrowed to what the caller sees. None if they name only what it does not."""
    owner = visible_to(who).owner
    if any(filters.get(field) not in (None, name) for field, name in owner.items()):
        return None
    return await queries.run_filter(store, **{**filters, **owner})
