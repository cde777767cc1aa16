"""What it takes to lose nothing, leak nothing and teach nothing false."""

import os

import sqlalchemy as sa
from alembic import op

from tuneloop.store.migrations import rekeying

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _key_digests()
    _keep_track_of_spools()
    _say_what_sources_spare()
    _say_who_gave_feedback()
    _track_unfinished_imports()
    _erase_deleted_samples_from_benchmarks()
    _ask_for_repairs()
    _note_broken_answers()


def _note_broken_answers() -> None:
    op.add_column("samples", sa.Column("broken", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute("INSERT INTO repairs SELECT 'broken_answers' WHERE EXISTS (SELECT 1 FROM samples)")


def _say_what_sources_spare() -> None:
    """Each source goes on erasing exactly what it did. One without days of its own spared all that can be spared."""
    op.add_column("sources", sa.Column("keep_imported", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("sources", sa.Column("revision", sa.Integer, nullable=False, server_default="1"))
    op.execute("UPDATE sources SET keep_reviewed = TRUE, keep_imported = TRUE WHERE retention_days IS NULL")


def _say_who_gave_feedback() -> None:
    """Nobody knows for what is stored, so it ranks as a reviewer's, and all of it has had its turn to decide."""
    op.add_column("feedback", sa.Column("given_by", sa.Text))
    op.add_column("feedback", sa.Column("outranked", sa.Boolean, nullable=False, server_default=sa.false()))


def _track_unfinished_imports() -> None:
    op.create_table(
        "unfinished_imports",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("workspace_id", sa.Text, sa.ForeignKey("workspaces.id", ondelete="CASCADE"), nullable=False),
        sa.Column("last_page_at", sa.BigInteger, nullable=False),
    )
    seq = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "unfinished_samples",
        sa.Column("sample_seq", seq, sa.ForeignKey("samples.seq", ondelete="CASCADE"), primary_key=True),
        sa.Column("import_key", sa.Text, sa.ForeignKey("unfinished_imports.id", ondelete="CASCADE"), nullable=False),
    )
    op.create_index("ix_unfinished_samples_import_key", "unfinished_samples", ["import_key"])
    op.create_table(
        "import_labels", sa.Column("id", sa.Text, primary_key=True), sa.Column("counts", sa.JSON, nullable=False)
    )
    op.create_table(
        "numeric_verdicts",
        sa.Column("feedback_id", sa.Text, sa.ForeignKey("feedback.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("import_key", sa.Text, sa.ForeignKey("import_labels.id", ondelete="CASCADE"), nullable=False),
    )
    op.create_index("ix_numeric_verdicts_import_key", "numeric_verdicts", ["import_key"])


def _erase_deleted_samples_from_benchmarks() -> None:
    """Nobody chose to take an expired sample out of a benchmark, so its copy stays until that is retired."""
    op.add_column("benchmarks", sa.Column("left_out", sa.JSON))
    op.add_column("benchmark_questions", sa.Column("erased", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute(
        """UPDATE benchmark_questions SET erased = TRUE, content = '{}'
        WHERE NOT EXISTS (SELECT 1 FROM samples WHERE samples.id = benchmark_questions.sample_id) AND (
            sample_id IN (SELECT sample_id FROM tombstones)
            OR benchmark_id IN (SELECT id FROM benchmarks WHERE retired_at IS NOT NULL)
        )"""
    )
    op.execute(
        """UPDATE report_rows SET content = NULL WHERE (report_id, sample_id) IN (
            SELECT reports.id, sample_id FROM reports JOIN benchmark_questions USING (benchmark_id) WHERE erased
        )"""
    )


def _ask_for_repairs() -> None:
    op.create_table("repairs", sa.Column("name", sa.Text, primary_key=True))
    op.execute("INSERT INTO repairs SELECT 'grades' WHERE EXISTS (SELECT 1 FROM graders)")
    op.execute("INSERT INTO repairs SELECT 'benchmark_scores' WHERE EXISTS (SELECT 1 FROM benchmarks)")


def _keep_track_of_spools() -> None:
    op.create_table(
        "saved_calls",
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("up_to", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("run", name="pk_saved_calls"),
    )
    op.create_table(
        "spool_reports",
        sa.Column("run", sa.Text(), nullable=False),
        sa.Column("process_id", sa.Text(), nullable=False),
        sa.Column("home_id", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("announced", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.Column("missing_since", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("run", name="pk_spool_reports"),
    )


def _key_digests() -> None:
    secrets = op.create_table(
        "secrets",
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("replaced", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("value", name="pk_secrets"),
    )
    op.create_table(
        "sample_aliases",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("sample_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["sample_id"], ["samples.id"], name="fk_sample_aliases_sample_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_sample_aliases"),
    )
    op.create_index("ix_sample_aliases_sample_id", "sample_aliases", ["sample_id"])
    op.create_table(
        "keys_0001",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("sample_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", "sample_id", name="pk_keys_0001"),
        sqlite_with_rowid=False,
    )
    op.add_column("samples", sa.Column("order_key", sa.Text(), nullable=False, server_default=""))
    op.execute("UPDATE samples SET order_key = question_key")
    secret = os.urandom(32)
    op.bulk_insert(secrets, [{"value": secret.hex(), "replaced": False}])
    rekeying.rekey(op.get_bind(), secret)
    rekeying.list_keys_of_redacted_text(op.get_bind())
