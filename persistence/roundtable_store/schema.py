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
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
    event,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase

REVISION = "0005"
ACTIVE = ("queued", "running", "waiting_input")

# Only INTEGER makes a primary key SQLite's row id, and there it has 64 bits.
Pk = BigInteger().with_variant(Integer(), "sqlite")
Json = JSON(none_as_null=True)
# Ids are found by prefix, which needs them sorted by byte.
Id = Text().with_variant(Text(collation="C"), "postgresql")


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )


def _table(name: str, *parts: Any, **options: Any) -> Table:
    return Table(name, Base.metadata, *parts, **options)


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _belongs_to(name: str, parent: str, **options: Any) -> Column[int]:
    return Column(name, Pk, ForeignKey(f"{parent}.pk"), nullable=False, **options)


def _pk_and_id() -> list[Column[Any]]:
    return [Column("pk", Pk, primary_key=True, autoincrement=False), _required("id", Id, unique=True)]


def _owner() -> list[Column[str]]:
    return [_required("user_id", Text), _required("tenant_id", Text)]


# Alembic's record of the format. It is declared here so that `create_all` makes and fills it too.
version = _table("rt_version", Column("version_num", String(32), primary_key=True))


@event.listens_for(version, "after_create")
def _stamp(table: Table, db: Connection, **_: Any) -> None:
    db.execute(table.insert().values(version_num=REVISION))


snapshots = _table("rt_snapshots", Column("hash", Text, primary_key=True), _required("body", Text))

documents = _table(
    "rt_documents", Column("digest", Text, primary_key=True), _required("layout", Json), _required("text", Text)
)

sessions = _table(
    "rt_sessions",
    *_pk_and_id(),
    *_owner(),
    _required("mode", Text),
    _required("manager_agent_id", Text),
    _required("max_rounds", Integer),
    _required("created_at", Double),
    # Raised by each takeover, with who made the last one and under which idempotency key.
    _required("control_version", Integer),
    Column("taken_over_by", Text),
    Column("takeover_key", Text),
    _required("task_text", Text),
)

# API keys, and the short-lived tokens, cookies and login links that stand in for them. Never the secret itself.
keys = _table(
    "rt_keys",
    Column("id", Id, primary_key=True),
    _required("hash", Text, unique=True),
    _required("kind", Text),
    # The API key that this came from, and with which it is revoked. An API key names itself.
    _required("root_id", Id),
    *_owner(),
    _required("role", Text),
    _required("grants", Json),
    Column("via", Text),
    Column("name", Text),
    _required("created_at", Double),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    Index("ix_rt_keys_expiry", "expires_at"),
)

uploads = _table(
    "rt_uploads",
    Column("id", Text, primary_key=True),
    *_owner(),
    _required("name", Text),
    _required("size", BigInteger),
    # None if the file could not be read.
    Column("digest", Text),
    _required("warnings", Json),
    _required("created_at", Double),
)

# Sheets that were sent to a server. The `id` is the name of its batch.
sheets = _table(
    "rt_sheets",
    Column("id", Id, primary_key=True),
    *_owner(),
    _required("order", Json),
    _required("summary", Json),
    _required("summary_at", Double),
    # From when any server may take it up, if it has rows to start. Only the holder of the token reports on it.
    Column("due_at", Double),
    _required("token", Integer),
    _required("created_at", Double),
    _required("content", LargeBinary),
    Index("ix_rt_sheets_due", "due_at"),
    Index("ix_rt_sheets_owner", "tenant_id", "user_id"),
)

# The idempotency keys that came with sheets. The `id` is a hash of the key and its user.
sheet_keys = _table(
    "rt_sheet_keys",
    Column("id", Text, primary_key=True),
    _required("sheet_id", Text),
    _required("request_hash", Text),
    sqlite_with_rowid=False,
)

participants = _table(
    "rt_participants",
    _belongs_to("session_pk", "rt_sessions", primary_key=True),
    Column("agent_id", Text, primary_key=True),
    _required("role", Text),
    _required("sort_order", Integer),
    Column("capability_snapshot", Json),
    Column("thread_id", Text),
    sqlite_with_rowid=False,
)

batches = _table(
    "rt_batches",
    Column("name", Text, primary_key=True),
    Column("max_cost_usd", Double),
    Column("max_total_tokens", BigInteger),
    # Reservations count from when they are made, and pruning takes nothing away.
    _required("spent_usd", Double),
    _required("spent_tokens", BigInteger),
    _required("settings", Json),
    _required("updated_at", Double),
    # For each model, its dearest call and the calls that were lost.
    Column("model_costs", Json),
)

# The rows that a batch was last given. They are apart from its row, which every paid call changes.
batch_inputs = _table(
    "rt_batch_inputs",
    Column("batch", Text, primary_key=True),
    _required("saved_at", Double),
    _required("content", LargeBinary),
)

# A `subject` is a row of a batch or else a run's id. It has a review, or has only been offered to a reviewer.
reviews = _table(
    "rt_reviews",
    Column("subject", Text, primary_key=True),
    Column("batch", Text),
    Column("review", Json),
    Column("offered_to", Text),
    Column("offered_as", Text),
    Column("offered_until", Double),
    Index("ix_rt_reviews_batch", "batch"),
    sqlite_with_rowid=False,
)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


# A query uses a partial index only if it spells the condition out, with no bound value.
IS_QUEUED = "status = 'queued'"

runs = _table(
    "rt_runs",
    *_pk_and_id(),
    _belongs_to("session_pk", "rt_sessions"),
    _required("status", Text),
    _required("stage", Text),
    _required("round", Integer),
    _required("version", Integer),
    _required("attempts", Integer),
    _required("setbacks", Integer),
    Column("retry_at", Double),
    Column("signal_at", Double),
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
    # Hashes: `lane` of its user and tenant, who take turns, and `setup` of what a worker needs to run it.
    _required("lane", BigInteger),
    _required("setup", BigInteger),
    _required("session_id", Text),
    *_owner(),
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
    # A migration can only add columns at the end.
    _required("cached_tokens", BigInteger, server_default="0"),
    _required("reasoning_tokens", BigInteger, server_default="0"),
    _required("waited_seconds", Double, server_default="0"),
    Column("calls_in_flight", Json),
    # Its row of the batch has another run now, or is no longer in the sheet.
    _required("is_replaced", Boolean, server_default=false()),
    _required("awaited_calls", Integer, server_default="0"),
    # What kind of thing its `blocked_reason` tells of, if that ends without anybody's help.
    Column("waits_for", Text),
    # The request's id, the user and the tenant may not fit in one entry of a PostgreSQL index, so it has their hash.
    UniqueConstraint("request_id", "lane"),
    Index("ix_rt_runs_session", "session_pk"),
    Index("ix_rt_runs_status", "status", "pk"),
    Index("ix_rt_runs_batch", "batch", "pk"),
    Index("ix_rt_runs_user", "user_id", "pk"),
    _partial("uq_rt_runs_active", "session_pk", where=f"status IN {ACTIVE}", unique=True),
    _partial("ix_rt_runs_queue", "lane", "pk", where=IS_QUEUED),
    _partial("ix_rt_runs_signal", "signal_at", where="signal_at IS NOT NULL"),
)

# How many runs have ended, so that nobody has to count them. Writers keep to their own shard, and rarely meet.
ended_counts = _table(
    "rt_tallies",
    Column("tenant_id", Text, primary_key=True),
    Column("status", Text, primary_key=True),
    Column("shard", Integer, primary_key=True, autoincrement=False),
    _required("runs", BigInteger),
    sqlite_with_rowid=False,
)
ended_counts.add_is_dependent_on(runs)

# On PostgreSQL, each writer's last commit. It tells whether a commit whose reply was lost took place.
writers = _table(
    "rt_writers",
    Column("id", Text, primary_key=True),
    _required("commits", BigInteger),
    _required("seen_at", Double),
    sqlite_with_rowid=False,
)

# A hash of each metadata key with its value, so that filters use an index and no key reaches SQL.
run_tags = _table(
    "rt_run_tags",
    Column("tag", Text, primary_key=True),
    _belongs_to("run_pk", "rt_runs", primary_key=True),
    Index("ix_rt_run_tags_run", "run_pk"),
    sqlite_with_rowid=False,
)

journal = _table(
    "rt_journal",
    _belongs_to("run_pk", "rt_runs", primary_key=True),
    Column("key", Text, primary_key=True),
    # The run's last event when this was written. A fork keeps what came before some event.
    _required("seq", Integer),
    _required("kind", Text),
    _required("data", Json),
    _required("text", Text),
)

pauses = _table(
    "rt_pauses",
    *_pk_and_id(),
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
    Column("answered_via", Text),
    Column("idempotency_key", Text),
    Column("receipt", Json),
    _required("changed_at", Double),
    Index("ix_rt_pauses_changed", "changed_at"),
    Index("ix_rt_pauses_run", "run_pk"),
    Index("ix_rt_pauses_status", "status", "pk"),
    Index("ix_rt_pauses_deadline", "status", "expires_at"),
)

events = _table(
    "rt_events",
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

# One for each model whose calls are deferred. The `id` is a hash of its address and of the variable with its key.
collectors = _table(
    "rt_collectors",
    Column("id", Text, primary_key=True),
    _required("model", Text),
    _required("config", Json),
    _required("has_answered", Boolean),
    Column("owner", Text),
    Column("heartbeat_at", Double),
    Column("problem", Text),
    sqlite_with_rowid=False,
)

# Calls that go to a provider together. `batch_id` is the provider's receipt.
submissions = _table(
    "rt_submissions",
    Column("label", Text, primary_key=True),
    _required("collector", Text),
    _required("calls", Integer),
    _required("tokens", BigInteger),
    _required("created_at", Double),
    Column("file_id", Text),
    Column("batch_id", Text),
    Column("leftovers", Json),
    sqlite_with_rowid=False,
)

# A row lasts until its run's journal has the call.
deferred_calls = _table(
    "rt_deferred_calls",
    Column("id", Text, primary_key=True),
    _required("run_pk", Pk),
    _required("key", Text),
    Column("batch", Text),
    _required("model", Text),
    Column("collector", Text),
    Column("submission", Text),
    _required("due_at", Double),
    _required("tokens", BigInteger),
    _required("size", BigInteger),
    _required("held_usd", Double),
    _required("held_tokens", BigInteger),
    _required("tries", Integer),
    Column("failing_since", Double),
    Column("error_code", Text),
    _required("terms", Json),
    Column("outcome", Text),
    _required("body", Text),
    Index("ix_rt_deferred_calls_run", "run_pk"),
    Index("ix_rt_deferred_calls_due", "collector", "submission", "due_at", "batch"),
    Index("ix_rt_deferred_calls_batch", "batch", "collector", "submission"),
)

# The `id` is a hash of the URL, which may hold a secret.
webhooks = _table("rt_webhooks", Column("id", Text, primary_key=True), _required("seen_at", Double))

outbox = _table(
    "rt_outbox",
    # No foreign keys: a run or a webhook may be removed first, and a run's commit must not wait for either.
    Column("webhook_id", Text, primary_key=True),
    Column("run_pk", Pk, primary_key=True, autoincrement=False),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    _required("failures", Integer),
    _required("created_at", Double),
    _required("due_at", Double),
    Index("ix_rt_outbox_due", "webhook_id", "due_at"),
    sqlite_with_rowid=False,
)
