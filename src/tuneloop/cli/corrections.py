"""Reads a sample's correction, to show it to whoever is about to replace it."""

from tuneloop.cli.api import Json
from tuneloop.cli.views import words

ALREADY_CORRECTED = "ALREADY_CORRECTED"


def standing(sample: Json) -> Json | None:
    """The correction that the sample teaches."""
    if sample["feedback"] != "corrected":
        return None
    found: Json = [one for one in sample["signals"] if not one.get("outranked")][-1]
    return found


def said(correction: Json, most: int | None = None) -> str:
    return words.said(correction["correction"], correction["correction_tool_calls"], most)
