"""The forms in which texts are compared."""

import unicodedata


def normalised(text: str) -> str:
    """`text` without its differences of case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())
