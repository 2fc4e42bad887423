"""Cached and reasoning tokens, waiting for a model, lost calls, replaced runs, and the keys that came with sheets."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("rt_runs", sa.Column("cached_tokens", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("rt_runs", sa.Column("reasoning_tokens", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("rt_runs", sa.Column("waited_seconds", sa.Double(), nullable=False, server_default="0"))
    op.add_column("rt_runs", sa.Column("calls_in_flight", sa.JSON()))
    op.add_column("rt_batches", sa.Column("model_costs", sa.JSON()))
    op.add_column("rt_runs", sa.Column("is_replaced", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "rt_sheet_keys",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("sheet_id", sa.Text(), nullable=False),
        sa.Column("request_hash", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rt_sheet_keys")),
        sqlite_with_rowid=False,
    )
