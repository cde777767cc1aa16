"""What it takes to lose nothing, leak nothing and teach nothing false."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _say_what_sources_spare()
    _say_who_gave_feedback()


def _say_what_sources_spare() -> None:
    """Each source goes on erasing exactly what it did. One without days of its own spared all that can be spared."""
    op.add_column("sources", sa.Column("keep_imported", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("sources", sa.Column("revision", sa.Integer, nullable=False, server_default="1"))
    op.execute("UPDATE sources SET keep_reviewed = TRUE, keep_imported = TRUE WHERE retention_days IS NULL")


def _say_who_gave_feedback() -> None:
    """Nobody knows for what is stored, so it ranks as a reviewer's, and all of it has had its turn to decide."""
    op.add_column("feedback", sa.Column("given_by", sa.Text))
    op.add_column("feedback", sa.Column("outranked", sa.Boolean, nullable=False, server_default=sa.false()))
