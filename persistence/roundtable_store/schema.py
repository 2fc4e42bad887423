"""The SQL tables.

Rows refer to each other by `pk`, an integer, which keeps the big tables small. Callers see `id`.
Times are seconds since the epoch, which mean the same on every database.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
    event,
    text,
)
from sqlalchemy.orm import DeclarativeBase

REVISION = "0001"
ACTIVE = ("queued", "running", "waiting_input")

# Only INTEGER makes a primary key SQLite's row id, and there it has 64 bits.
Pk = BigInteger().with_variant(Integer(), "sqlite")
Json = JSON(none_as_null=True)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _belongs_to(name: str, parent: str, **options: Any) -> Column[int]:
    return Column(name, Pk, ForeignKey(f"{parent}.pk"), nullable=False, **options)


# Alembic's record of the format. It is declared here so that `create_all` makes and fills it too.
version = Table("rt_version", Base.metadata, Column("version_num", String(32), primary_key=True))


@event.listens_for(version, "after_create")
def _stamp(table: Table, db: Connection, **_: Any) -> None:
    db.execute(table.insert().values(version_num=REVISION))


snapshots = Table("rt_snapshots", Base.metadata, Column("hash", Text, primary_key=True), _required("body", Text))

documents = Table(
    "rt_documents",
    Base.metadata,
    Column("digest", Text, primary_key=True),
    _required("layout", Json),
    _required("text", Text),
)

sessions = Table(
    "rt_sessions",
    Base.metadata,
    Column("pk", Pk, primary_key=True, autoincrement=False),
    _required("id", Text, unique=True),
    _required("user_id", Text),
    _required("tenant_id", Text),
    _required("mode", Text),
    _required("manager_agent_id", Text),
    _required("max_rounds", Integer),
    _required("created_at", Double),
    _required("task_text", Text),
)

participants = Table(
    "rt_participants",
    Base.metadata,
    _belongs_to("session_pk", "rt_sessions", primary_key=True),
    Column("agent_id", Text, primary_key=True),
    _required("role", Text),
    _required("sort_order", Integer),
    Column("capability_snapshot", Json),
    Column("thread_id", Text),
    sqlite_with_rowid=False,
)

batches = Table(
    "rt_batches",
    Base.metadata,
    Column("name", Text, primary_key=True),
    Column("max_cost_usd", Double),
    Column("max_total_tokens", BigInteger),
    # Reservations count from when they are made, and pruning takes nothing away.
    _required("spent_usd", Double),
    _required("spent_tokens", BigInteger),
    _required("settings", Json),
    _required("updated_at", Double),
)

_is_active = text("status IN ('queued', 'running', 'waiting_input')")

runs = Table(
    "rt_runs",
    Base.metadata,
    Column("pk", Pk, primary_key=True, autoincrement=False),
    _required("id", Text, unique=True),
    _belongs_to("session_pk", "rt_sessions"),
    _required("status", Text),
    _required("stage", Text),
    _required("round", Integer),
    _required("version", Integer),
    _required("attempts", Integer),
    _required("token", Integer),
    Column("owner", Text),
    Column("heartbeat_at", Double),
    _required("worked_seconds", Double),
    Column("blocked_reason", Text),
    _required("last_seq", Integer),
    _required("model_calls", Integer),
    _required("input_tokens", BigInteger),
    _required("output_tokens", BigInteger),
    Column("cost_usd", Double),
    _required("estimated", Boolean),
    _required("held_usd", Double),
    _required("held_tokens", BigInteger),
    _required("notes", Integer),
    _required("updated_at", Double),
    Column("error", Json),
    Column("answer_key", Text),
    Column("result", Json),
    # Every commit reads the columns above. SQLite reads a row from its start, so the long ones come last.
    _required("session_id", Text),
    _required("user_id", Text),
    _required("tenant_id", Text),
    Column("request_id", Text),
    Column("request_hash", Text),
    Column("batch", Text),
    _required("table_name", Text),
    Column("snapshot", Text, ForeignKey("rt_snapshots.hash"), nullable=False),
    _required("model", Text),
    _required("options", Json),
    _required("created_at", Double),
    Column("checkpoint", Text),
    _required("metadata", Json),
    _required("task", Text),
    UniqueConstraint("request_id", "user_id", "tenant_id"),
    Index("ix_rt_runs_session", "session_pk"),
    Index("ix_rt_runs_status", "status", "pk"),
    Index("ix_rt_runs_batch", "batch", "pk"),
    Index("ix_rt_runs_user", "user_id", "pk"),
    Index("uq_rt_runs_active", "session_pk", unique=True, sqlite_where=_is_active, postgresql_where=_is_active),
)

# A hash of each metadata key with its value, so that filters use an index and no key reaches SQL.
run_tags = Table(
    "rt_run_tags",
    Base.metadata,
    Column("tag", Text, primary_key=True),
    _belongs_to("run_pk", "rt_runs", primary_key=True),
    Index("ix_rt_run_tags_run", "run_pk"),
    sqlite_with_rowid=False,
)

journal = Table(
    "rt_journal",
    Base.metadata,
    _belongs_to("run_pk", "rt_runs", primary_key=True),
    Column("key", Text, primary_key=True),
    # The run's last event when this was written. A fork keeps what came before some event.
    _required("seq", Integer),
    _required("kind", Text),
    _required("data", Json),
    _required("text", Text),
)

pauses = Table(
    "rt_pauses",
    Base.metadata,
    Column("pk", Pk, primary_key=True, autoincrement=False),
    _required("id", Text, unique=True),
    _belongs_to("run_pk", "rt_runs"),
    _required("key", Text),
    _required("kind", Text),
    _required("status", Text),
    _required("agent_id", Text),
    _required("request", Json),
    _required("created_at", Double),
    Column("expires_at", Double),
    _required("on_timeout", Text),
    Column("answer", Json),
    Column("answered_by", Text),
    Column("idempotency_key", Text),
    Column("receipt", Json),
    Index("ix_rt_pauses_run", "run_pk"),
    Index("ix_rt_pauses_status", "status", "pk"),
)

events = Table(
    "rt_events",
    Base.metadata,
    _belongs_to("session_pk", "rt_sessions", primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    # No foreign key, which would need an index here for runs to be removed quickly.
    _required("run_pk", Pk),
    _required("type", Text),
    Column("agent_id", Text),
    Column("scope", Json),
    Column("key", Text),
    _required("at", Double),
    Column("data", Json),
    sqlite_with_rowid=False,
)
