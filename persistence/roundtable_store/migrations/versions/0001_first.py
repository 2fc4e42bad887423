"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

PK = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "rt_batches",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("max_cost_usd", sa.Double(), nullable=True),
        sa.Column("max_total_tokens", sa.BigInteger(), nullable=True),
        sa.Column("spent_usd", sa.Double(), nullable=False),
        sa.Column("spent_tokens", sa.BigInteger(), nullable=False),
        sa.Column("settings", sa.JSON(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_rt_batches")),
    )
    op.create_table(
        "rt_documents",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("layout", sa.JSON(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_rt_documents")),
    )
    op.create_table(
        "rt_keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("root_id", ID, nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("grants", sa.JSON(), nullable=False),
        sa.Column("via", sa.Text(), nullable=True),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.Column("revoked_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rt_keys")),
        sa.UniqueConstraint("hash", name=op.f("uq_rt_keys_hash")),
    )
    op.create_index("ix_rt_keys_expiry", "rt_keys", ["expires_at"], unique=False)
    op.create_table(
        "rt_outbox",
        sa.Column("webhook_id", sa.Text(), nullable=False),
        sa.Column("run_pk", PK, autoincrement=False, nullable=False),
        sa.Column("seq", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("webhook_id", "run_pk", "seq", name=op.f("pk_rt_outbox")),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_rt_outbox_due", "rt_outbox", ["webhook_id", "due_at"], unique=False)
    op.create_table(
        "rt_sessions",
        sa.Column("pk", PK, autoincrement=False, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("manager_agent_id", sa.Text(), nullable=False),
        sa.Column("max_rounds", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("control_version", sa.Integer(), nullable=False),
        sa.Column("taken_over_by", sa.Text(), nullable=True),
        sa.Column("takeover_key", sa.Text(), nullable=True),
        sa.Column("task_text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_rt_sessions")),
        sa.UniqueConstraint("id", name=op.f("uq_rt_sessions_id")),
    )
    op.create_table(
        "rt_sheets",
        sa.Column("id", ID, nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("order", sa.JSON(), nullable=False),
        sa.Column("summary", sa.JSON(), nullable=False),
        sa.Column("summary_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=True),
        sa.Column("token", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rt_sheets")),
    )
    op.create_index("ix_rt_sheets_due", "rt_sheets", ["due_at"], unique=False)
    op.create_index("ix_rt_sheets_owner", "rt_sheets", ["tenant_id", "user_id"], unique=False)
    op.create_table(
        "rt_snapshots",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("hash", name=op.f("pk_rt_snapshots")),
    )
    op.create_table(
        "rt_uploads",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=True),
        sa.Column("warnings", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rt_uploads")),
    )
    op.create_table(
        "rt_webhooks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rt_webhooks")),
    )
    op.create_table(
        "rt_writers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("commits", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rt_writers")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rt_events",
        sa.Column("session_pk", PK, nullable=False),
        sa.Column("seq", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("run_pk", PK, nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=True),
        sa.Column("scope", sa.JSON(), nullable=True),
        sa.Column("key", sa.Text(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("data", sa.JSON(), nullable=True),
        sa.ForeignKeyConstraint(["session_pk"], ["rt_sessions.pk"], name=op.f("fk_rt_events_session_pk")),
        sa.PrimaryKeyConstraint("session_pk", "seq", name=op.f("pk_rt_events")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rt_participants",
        sa.Column("session_pk", PK, nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sort_order", sa.Integer(), nullable=False),
        sa.Column("capability_snapshot", sa.JSON(), nullable=True),
        sa.Column("thread_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["session_pk"], ["rt_sessions.pk"], name=op.f("fk_rt_participants_session_pk")),
        sa.PrimaryKeyConstraint("session_pk", "agent_id", name=op.f("pk_rt_participants")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rt_runs",
        sa.Column("pk", PK, autoincrement=False, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("session_pk", PK, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("setbacks", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=True),
        sa.Column("signal_at", sa.Double(), nullable=True),
        sa.Column("token", sa.Integer(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("heartbeat_at", sa.Double(), nullable=True),
        sa.Column("worked_seconds", sa.Double(), nullable=False),
        sa.Column("blocked_reason", sa.Text(), nullable=True),
        sa.Column("last_seq", sa.Integer(), nullable=False),
        sa.Column("model_calls", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("estimated", sa.Boolean(), nullable=False),
        sa.Column("held_usd", sa.Double(), nullable=False),
        sa.Column("held_tokens", sa.BigInteger(), nullable=False),
        sa.Column("notes", sa.Integer(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("error", sa.JSON(), nullable=True),
        sa.Column("answer_key", sa.Text(), nullable=True),
        sa.Column("result", sa.JSON(), nullable=True),
        sa.Column("lane", sa.BigInteger(), nullable=False),
        sa.Column("setup", sa.BigInteger(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("request_id", sa.Text(), nullable=True),
        sa.Column("request_hash", sa.Text(), nullable=True),
        sa.Column("batch", sa.Text(), nullable=True),
        sa.Column("table_name", sa.Text(), nullable=False),
        sa.Column("snapshot", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("checkpoint", sa.Text(), nullable=True),
        sa.Column("metadata", sa.JSON(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["session_pk"], ["rt_sessions.pk"], name=op.f("fk_rt_runs_session_pk")),
        sa.ForeignKeyConstraint(["snapshot"], ["rt_snapshots.hash"], name=op.f("fk_rt_runs_snapshot")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_rt_runs")),
        sa.UniqueConstraint("id", name=op.f("uq_rt_runs_id")),
        sa.UniqueConstraint("request_id", "lane", name=op.f("uq_rt_runs_request_id_lane")),
    )
    op.create_index("ix_rt_runs_batch", "rt_runs", ["batch", "pk"], unique=False)
    op.create_index(
        "ix_rt_runs_queue",
        "rt_runs",
        ["lane", "pk"],
        unique=False,
        sqlite_where=sa.text("status = 'queued'"),
        postgresql_where=sa.text("status = 'queued'"),
    )
    op.create_index("ix_rt_runs_session", "rt_runs", ["session_pk"], unique=False)
    op.create_index(
        "ix_rt_runs_signal",
        "rt_runs",
        ["signal_at"],
        unique=False,
        sqlite_where=sa.text("signal_at IS NOT NULL"),
        postgresql_where=sa.text("signal_at IS NOT NULL"),
    )
    op.create_index("ix_rt_runs_status", "rt_runs", ["status", "pk"], unique=False)
    op.create_index("ix_rt_runs_user", "rt_runs", ["user_id", "pk"], unique=False)
    op.create_index(
        "uq_rt_runs_active",
        "rt_runs",
        ["session_pk"],
        unique=True,
        sqlite_where=sa.text("status IN ('queued', 'running', 'waiting_input')"),
        postgresql_where=sa.text("status IN ('queued', 'running', 'waiting_input')"),
    )
    op.create_table(
        "rt_journal",
        sa.Column("run_pk", PK, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("data", sa.JSON(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run_pk"], ["rt_runs.pk"], name=op.f("fk_rt_journal_run_pk")),
        sa.PrimaryKeyConstraint("run_pk", "key", name=op.f("pk_rt_journal")),
    )
    op.create_table(
        "rt_pauses",
        sa.Column("pk", PK, autoincrement=False, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("run_pk", PK, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.Column("on_timeout", sa.Text(), nullable=False),
        sa.Column("answer", sa.JSON(), nullable=True),
        sa.Column("answered_by", sa.Text(), nullable=True),
        sa.Column("answered_via", sa.Text(), nullable=True),
        sa.Column("idempotency_key", sa.Text(), nullable=True),
        sa.Column("receipt", sa.JSON(), nullable=True),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["run_pk"], ["rt_runs.pk"], name=op.f("fk_rt_pauses_run_pk")),
        sa.PrimaryKeyConstraint("pk", name=op.f("pk_rt_pauses")),
        sa.UniqueConstraint("id", name=op.f("uq_rt_pauses_id")),
    )
    op.create_index("ix_rt_pauses_changed", "rt_pauses", ["changed_at"], unique=False)
    op.create_index("ix_rt_pauses_deadline", "rt_pauses", ["status", "expires_at"], unique=False)
    op.create_index("ix_rt_pauses_run", "rt_pauses", ["run_pk"], unique=False)
    op.create_index("ix_rt_pauses_status", "rt_pauses", ["status", "pk"], unique=False)
    op.create_table(
        "rt_run_tags",
        sa.Column("tag", sa.Text(), nullable=False),
        sa.Column("run_pk", PK, nullable=False),
        sa.ForeignKeyConstraint(["run_pk"], ["rt_runs.pk"], name=op.f("fk_rt_run_tags_run_pk")),
        sa.PrimaryKeyConstraint("tag", "run_pk", name=op.f("pk_rt_run_tags")),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_rt_run_tags_run", "rt_run_tags", ["run_pk"], unique=False)
    op.create_table(
        "rt_tallies",
        sa.Column("tenant_id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("shard", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("runs", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("tenant_id", "status", "shard", name=op.f("pk_rt_tallies")),
        sqlite_with_rowid=False,
    )
