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


def money(cents: float | None) -> str:
    """In US dollars: whole ones from $100, and with four decimals where two would show nothing."""
    if cents is None:
        return "unknown"
    decimals = 0 if abs(cents) >= 10_000 else 4 if 0.005 <= abs(cents) < 0.5 else 2
    dollars = round(cents / 100, decimals)
    return f"{'-' if dollars < 0 else ''}${abs(dollars):,.{decimals}f}"
