"""The step from schema 0001, whose digests were plain, to digests keyed by the installation's secret.

A key is the keyed digest of the plain one, so no text is read, and the keys of deleted samples are converted too.
"""

import hashlib
import re
from collections.abc import Sequence

import sqlalchemy as sa

# Each table, the columns that identify its rows, and those that hold digests.
_KEYED = [
    ("samples", ["seq"], ["question_key", "turn_key", "earlier_keys", "answer_key", "given_key"]),
    ("alternatives", ["seq"], ["answer_key"]),
    ("placements", ["seq"], ["conversation_key", "turn_key", "earlier_keys"]),
    ("training_rows", ["training_id", "position"], ["question_key", "answer_key"]),
    ("benchmark_questions", ["id"], ["question_key"]),
    ("report_rows", ["id"], ["question_key", "answer_key"]),
]
# In a lesson, the digest after "grpo" is of graders and not of text.
_DIGEST = re.compile(r"(?<!grpo )\b[0-9a-f]{20}\b")
_AT_A_TIME = 5000

_WITH_MARKS = """
SELECT id, question_key || ' ' || turn_key || ' ' || earlier_keys FROM samples JOIN sample_texts ON sample_id = id
WHERE CAST(content AS TEXT) LIKE '%[redacted:%'
UNION ALL
SELECT sample_id, turn_key || ' ' || earlier_keys FROM placements
WHERE NOT EXISTS (SELECT 1 FROM samples WHERE samples.id = placements.sample_id)
UNION ALL
SELECT sample_id, question_key FROM benchmark_questions
WHERE NOT EXISTS (SELECT 1 FROM samples WHERE samples.id = benchmark_questions.sample_id)
"""


def rekey(conn: sa.Connection, secret: bytes) -> None:
    for name, identifying, columns in _KEYED:
        _rekey_table(conn, secret, name, identifying, columns)
    _rekey_conversation_ids(conn, secret)


def list_keys_of_redacted_text(conn: sa.Connection) -> None:
    """Also those of samples that are gone, whose text may have had marks."""
    insert = sa.text("INSERT INTO keys_0001 (key, sample_id) VALUES (:key, :sample_id) ON CONFLICT DO NOTHING")
    for rows in conn.execute(sa.text(_WITH_MARKS).execution_options(yield_per=_AT_A_TIME)).partitions():
        conn.execute(insert, [{"key": key, "sample_id": one} for one, keys in rows for key in set(keys.split())])


def _rekey_conversation_ids(conn: sa.Connection, secret: bytes) -> None:
    """The stand-ins for those that redaction changed. Each takes its conversation's key, so that sides still hold."""
    listed = sa.text(
        "SELECT DISTINCT workspace_id, conversation_id FROM samples WHERE conversation_id LIKE 'conversation-%'"
    )
    changes = [
        {"workspace_id": workspace_id, "old": old, "new": f"conversation-{_digest(_digest(old), secret)}"}
        for workspace_id, old in conn.execute(listed).all()
        if re.fullmatch("conversation-[0-9a-f]{20}", old)
    ]
    if changes:
        its_turns = "workspace_id = :workspace_id AND conversation_id = :old"
        conn.execute(sa.text(f"UPDATE samples SET conversation_id = :new WHERE {its_turns}"), changes)


def _digest(text: str, secret: bytes = b"") -> str:
    return hashlib.blake2b(text.encode(), digest_size=10, key=secret).hexdigest()


def _rekey_table(
    conn: sa.Connection, secret: bytes, name: str, identifying: Sequence[str], columns: Sequence[str]
) -> None:
    def keyed(plain: re.Match[str]) -> str:
        return _digest(plain[0], secret)

    table = sa.table(name, *map(sa.column, [*identifying, *columns]))
    order = [table.c[column] for column in identifying]
    page = sa.select(table).order_by(*order).limit(_AT_A_TIME)
    update = table.update().where(*(column == sa.bindparam(f"its_{column.name}") for column in order))
    rows = conn.execute(page).mappings().all()
    while rows:
        changes = [
            {f"its_{column}": row[column] for column in identifying}
            | {column: row[column] and _DIGEST.sub(keyed, row[column]) for column in columns}
            for row in rows
        ]
        conn.execute(update, changes)
        after = sa.tuple_(*order) > tuple(rows[-1][column] for column in identifying)
        rows = conn.execute(page.where(after)).mappings().all()
