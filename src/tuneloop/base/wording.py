"""Phrases that the CLI and the console both use."""

_FIELD_KINDS = {
    "choice": ("a choice", "a list of choices"),
    "span": ("a span of the prompt", "a list of spans"),
    "text": ("free text", "a list of free text"),
}


def counted(number: float, noun: str = "") -> str:
    """Such as "1 sample" or "1,200 samples"."""
    return f"{number:,.0f} {noun}{'s' if noun and number != 1 else ''}".rstrip()


def field_kind(kind: str, is_list: bool) -> str:
    """What kind of value a field of an answer holds."""
    return _FIELD_KINDS[kind][is_list]


def money(cents: float) -> str:
    """In dollars, with cents only where they matter."""
    if 0 < cents < 0.5:
        return "under $0.01"
    return f"${cents / 100:,.0f}" if cents >= 10_000 else f"${cents / 100:,.2f}"
