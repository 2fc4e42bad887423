"""Who may do what. What a caller may not see does not exist for it; what it sees but may not change is forbidden."""

from collections.abc import Mapping
from typing import Any

from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.errors import ForbiddenError
from roundtable.runtime import queries
from roundtable.runtime.lookup import find_pause, find_run, find_session
from roundtable_store import SessionRow, Store
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunFilter, RunRow


def sight_of(who: Principal) -> RunFilter:
    return RunFilter(tenant_id=who.tenant_id, user_id=None if who.oversees else who.user_id)


def acting_for(who: Principal, user_id: str) -> Principal:
    """With a plain user's rights, whatever that user's own keys allow."""
    user_id = inputs.name("user_id", user_id) or ""
    if user_id == who.user_id and not who.may("users:act"):
        return who
    if not who.may("users:act"):
        raise ForbiddenError("Acting for another user takes a service key with the grant users:act.")
    return Principal(user_id=user_id, tenant_id=who.tenant_id, via=None if user_id == who.user_id else who.user_id)


def require_operator(who: Principal) -> None:
    if not who.oversees:
        raise ForbiddenError("This takes an operator's or an admin's key.")


def require_admin(who: Principal) -> None:
    if who.role != "admin":
        raise ForbiddenError("This takes an admin's key.")


def require_owner(who: Principal, user_id: str) -> None:
    if who.user_id != user_id:
        raise ForbiddenError("Only its own user may do that. An operator may watch, cancel, resume and take over.")


async def seen_run(store: Store, who: Principal, run_id: str) -> RunRow:
    return await find_run(store, run_id, sight_of(who))


async def own_run(store: Store, who: Principal, run_id: str) -> RunRow:
    row = await seen_run(store, who, run_id)
    require_owner(who, row.launch.user_id)
    return row


async def run_to_wake(store: Store, who: Principal, run_id: str) -> RunRow:
    if who.may("runs:resume"):
        return await find_run(store, run_id, RunFilter(tenant_id=who.tenant_id))
    await seen_run(store, who, run_id)
    raise ForbiddenError("Waking a run by its receipt takes a service key with the grant runs:resume.")


async def seen_pause(store: Store, who: Principal, pause_id: str) -> PauseRow:
    return await find_pause(store, pause_id, sight_of(who))


async def own_pause(store: Store, who: Principal, pause_id: str) -> PauseRow:
    pause = await seen_pause(store, who, pause_id)
    if who.oversees:
        require_owner(who, (await store.runs.get(pause.run_pk)).launch.user_id)
    return pause


async def seen_session(store: Store, who: Principal, session_id: str) -> SessionRow:
    return await find_session(store, session_id, sight_of(who))


async def own_session(store: Store, who: Principal, session_id: str) -> SessionRow:
    session = await seen_session(store, who, session_id)
    require_owner(who, session["user_id"])
    return session


async def seen_among(store: Store, who: Principal, filters: Mapping[str, Any]) -> RunFilter | None:
    """The filters, narrowed to what the caller sees. None if they name only what it does not."""
    sight, asked = sight_of(who), filters.get("user_id")
    if sight.user_id is not None and asked not in (None, sight.user_id):
        return None
    return await queries.run_filter(store, **{**filters, "user_id": sight.user_id or asked, "tenant_id": who.tenant_id})
