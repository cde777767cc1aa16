"""A takeover knows its job by a template, and audits more than one version at a time."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_SEQ = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_RESULT_COLUMNS = ("basis", "feedback_id", "scored_at", "confidence", "wrong", "answer")


def upgrade() -> None:
    _store_templates()
    _keep_results_by_version()
    _convert_states()
    _store_drifts()
    _count_causes_and_adopt()
    op.create_index("ix_samples_turn_key", "samples", ["turn_key"])
    _store_scans_and_splits()
    _meter_calls()


def _store_templates() -> None:
    op.create_table(
        "templates",
        sa.Column("pipeline_id", sa.Text, sa.ForeignKey("pipelines.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("sample_id", sa.Text, sa.ForeignKey("samples.id", ondelete="CASCADE"), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("content", sa.JSON, nullable=False),
    )
    op.create_index("ix_templates_sample_id", "templates", ["sample_id"])
    op.execute("UPDATE audits SET context = ''")
    op.create_index("ix_audits_pipeline_id_context_seq", "audits", ["pipeline_id", "context", "seq"])


def _keep_results_by_version() -> None:
    op.create_table(
        "audit_results",
        sa.Column("audit_seq", _SEQ, sa.ForeignKey("audits.seq", ondelete="CASCADE"), primary_key=True),
        sa.Column("training_id", sa.Text, primary_key=True),
        sa.Column("basis", sa.Text, nullable=False),
        sa.Column("feedback_id", sa.Text),
        sa.Column("scored_at", sa.BigInteger, nullable=False),
        sa.Column("confidence", sa.Float),
        sa.Column("wrong", sa.Boolean),
        sa.Column("answer", sa.JSON),
    )
    op.execute(
        f"INSERT INTO audit_results (audit_seq, training_id, {', '.join(_RESULT_COLUMNS)}) "
        f"SELECT audits.seq, pipelines.live_id, {', '.join(f'audits.{name}' for name in _RESULT_COLUMNS)} "
        "FROM audits JOIN pipelines ON pipelines.id = audits.pipeline_id "
        "WHERE audits.basis IS NOT NULL AND audits.scored_at IS NOT NULL AND pipelines.live_id IS NOT NULL"
    )
    for name in _RESULT_COLUMNS:
        op.drop_column("audits", name)


def _convert_states() -> None:
    """Thresholds were fitted by system prompt. They are fitted again, by template, from the same audits."""
    gates, conn = sa.table("gates", sa.column("pipeline_id"), sa.column("state", sa.JSON)), op.get_bind()
    for pipeline_id, old in conn.execute(sa.select(gates)).all():
        state = {
            "max_error": old["max_error"],
            "mode": old["mode"],
            "mode_since_seq": old["watched_from"],
            "retired_seq": old["retired_seq"],
            "has_passed": any(fit["threshold"] is not None for fit in old["fits"].values()),
            "alarm": old["alarm"] and {"reason": old["alarm"], "began_at": None},
        }
        conn.execute(gates.update().where(gates.c.pipeline_id == pipeline_id).values(state=state))


def _count_causes_and_adopt() -> None:
    op.create_table(
        "route_causes",
        sa.Column("pipeline_id", sa.Text, sa.ForeignKey("pipelines.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("day", sa.BigInteger, primary_key=True),
        sa.Column("route", sa.Text, primary_key=True),
        sa.Column("cause", sa.Text, primary_key=True),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("last_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "adoptions",
        sa.Column("pipeline_id", sa.Text, sa.ForeignKey("pipelines.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("started_by", sa.Text, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
        sa.Column("max_calls", sa.Integer, nullable=False),
        sa.Column("calls", sa.Integer, nullable=False),
        sa.Column("known_templates", sa.JSON, nullable=False),
    )


def _meter_calls() -> None:
    tokens = ("prompt_tokens", "completion_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
    for name in ("calls", *tokens, "bytes", "bytes_squared", "bytes_times_tokens"):
        op.add_column("routed_calls", sa.Column(f"metered_{name}", sa.Float, nullable=False, server_default="0"))
    op.add_column("routed_calls", sa.Column("service_tier", sa.Text))
    op.add_column("spending", sa.Column("unpriced_calls", sa.Integer, nullable=False, server_default="0"))


def _store_drifts() -> None:
    def pipeline_id() -> sa.Column[str]:
        return sa.Column("pipeline_id", sa.Text, sa.ForeignKey("pipelines.id", ondelete="CASCADE"), primary_key=True)

    op.create_table(
        "drifts",
        pipeline_id(),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("content", sa.JSON, nullable=False),
    )
    op.create_table(
        "drift_comparisons",
        pipeline_id(),
        sa.Column("sample_id", sa.Text, sa.ForeignKey("samples.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("content", sa.JSON, nullable=False),
    )
    op.create_index("ix_drift_comparisons_sample_id", "drift_comparisons", ["sample_id"])
    op.create_table(
        "set_aside_samples",
        pipeline_id(),
        sa.Column("sample_seq", _SEQ, sa.ForeignKey("samples.seq", ondelete="CASCADE"), primary_key=True),
        sa.Column("drift_number", sa.Integer, nullable=False),
    )
    op.create_index("ix_set_aside_samples_sample_seq", "set_aside_samples", ["sample_seq"])


def _store_scans_and_splits() -> None:
    def part_of(name: str, table: str, *, is_key: bool = False) -> sa.Column[str]:
        owner = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
        return sa.Column(name, sa.Text, owner, nullable=False, primary_key=is_key)

    op.create_table(
        "scans",
        sa.Column("id", sa.Text, primary_key=True),
        part_of("workspace_id", "workspaces"),
        sa.Column("scope", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("summary", sa.JSON),
        sa.Column("created_by", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("ended_at", sa.BigInteger),
        sa.UniqueConstraint("workspace_id", name="uq_scans_workspace_id"),
    )
    op.create_table(
        "scan_jobs",
        part_of("scan_id", "scans", is_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        part_of("sample_id", "samples"),
        sa.Column("content", sa.JSON, nullable=False),
    )
    op.create_index("ix_scan_jobs_sample_id", "scan_jobs", ["sample_id"])
    op.create_table(
        "splits",
        part_of("pipeline_id", "pipelines", is_key=True),
        part_of("parent_id", "pipelines"),
        sa.Column("template_keys", sa.JSON, nullable=False),
        sa.Column("last_seq", sa.BigInteger, nullable=False),
    )
