"""Phrases that the CLI and the console both use."""

HOW_TO_PRICE = "Add the model to cents_per_million_tokens, under [prices] in tuneloop.toml."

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


def cost(cents: float, unpriced_calls: int) -> str:
    """What some work cost, of which `cents` leaves out the calls that have no price."""
    if not unpriced_calls:
        return money(cents)
    known = f"at least {money(cents)}" if cents else money(None)
    return f"{known} (no price in [prices] for {counted(unpriced_calls, 'call')})"
