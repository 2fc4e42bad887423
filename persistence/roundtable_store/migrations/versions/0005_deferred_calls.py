"""Calls that go through a provider's batch API."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_PK = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("rt_runs", sa.Column("awaited_calls", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("rt_runs", sa.Column("waits_for", sa.Text()))
    op.create_table(
        "rt_collectors",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("config", sa.JSON(), nullable=False),
        sa.Column("has_answered", sa.Boolean(), nullable=False),
        sa.Column("owner", sa.Text()),
        sa.Column("heartbeat_at", sa.Double()),
        sa.Column("problem", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_rt_collectors"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rt_submissions",
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("collector", sa.Text(), nullable=False),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("file_id", sa.Text()),
        sa.Column("batch_id", sa.Text()),
        sa.Column("leftovers", sa.JSON()),
        sa.PrimaryKeyConstraint("label", name="pk_rt_submissions"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rt_deferred_calls",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("run_pk", _PK, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("batch", sa.Text()),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("collector", sa.Text()),
        sa.Column("submission", sa.Text()),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("held_usd", sa.Double(), nullable=False),
        sa.Column("held_tokens", sa.BigInteger(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("failing_since", sa.Double()),
        sa.Column("error_code", sa.Text()),
        sa.Column("terms", sa.JSON(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_rt_deferred_calls"),
    )
    op.create_index("ix_rt_deferred_calls_run", "rt_deferred_calls", ["run_pk"])
    op.create_index("ix_rt_deferred_calls_due", "rt_deferred_calls", ["collector", "submission", "due_at", "batch"])
    op.create_index("ix_rt_deferred_calls_batch", "rt_deferred_calls", ["batch", "collector", "submission"])
