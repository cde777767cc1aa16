"""Keyed stand-ins for a conversation's ID, which may be a customer's email address or phone number."""

import re

from tuneloop.samples import hashes
from tuneloop.store.secret import Secret

_DISGUISED = re.compile("conversation-([0-9a-f]{20})")


def disguised(secret: Secret, conversation_id: str) -> str:
    """Stands for an ID that redaction would change: a plain mark would merge all such conversations."""
    # The inner text is the stand-in of schema 0001, from which the migration made this one.
    return f"conversation-{secret.digest(hashes.digest(f'conversation-{hashes.digest(conversation_id)}'))}"


def key(secret: Secret, stored_id: str) -> str:
    """For a conversation's side, which outlives its samples."""
    keyed_already = _DISGUISED.fullmatch(stored_id)
    return keyed_already[1] if keyed_already else secret.digest(hashes.digest(stored_id))
