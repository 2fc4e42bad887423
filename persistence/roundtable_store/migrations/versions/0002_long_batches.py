"""Cached and reasoning tokens, waiting for a model, and calls that a crash may lose."""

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
