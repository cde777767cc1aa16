"""What it takes to lose nothing, leak nothing and teach nothing false."""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
