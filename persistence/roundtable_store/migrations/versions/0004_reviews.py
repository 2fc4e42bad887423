"""People's reviews of results."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "rt_reviews",
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("batch", sa.Text()),
        sa.Column("review", sa.JSON()),
        sa.Column("offered_to", sa.Text()),
        sa.Column("offered_as", sa.Text()),
        sa.Column("offered_until", sa.Double()),
        sa.PrimaryKeyConstraint("subject", name=op.f("pk_rt_reviews")),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_rt_reviews_batch", "rt_reviews", ["batch"])
