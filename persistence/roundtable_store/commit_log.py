"""Making a commit to PostgreSQL safe to try again, when the connection broke before its reply came."""

from sqlalchemy import Double, bindparam, cast, extract, func, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from roundtable_store.dialects import locking
from roundtable_store.schema import writers

SERVER_TIME = cast(extract("epoch", func.clock_timestamp()), Double)

_NEW = insert(writers).values(id=bindparam("writer"), commits=bindparam("number"), seen_at=SERVER_TIME)
_ENTER = _NEW.on_conflict_do_update(
    index_elements=[writers.c.id],
    set_={"commits": _NEW.excluded.commits, "seen_at": SERVER_TIME},
    where=writers.c.commits < _NEW.excluded.commits,
).returning(writers.c.seen_at)

_KEPT_SECONDS = 86_400


async def enter(db: AsyncConnection, writer: str, number: int) -> float | None:
    """Record a commit's number, as its first statement. Returns the server's time, or None if it is a repeat.

    An earlier try that is still under way holds the row, so this waits for its outcome.
    """
    now: float | None = await db.scalar(_ENTER, {"writer": writer, "number": number})
    if now is not None and number == 1:
        old = locking(select(writers.c.id).where(writers.c.seen_at < now - _KEPT_SECONDS), skip_locked=True)
        await db.execute(writers.delete().where(writers.c.id.in_(old)))
    return now
