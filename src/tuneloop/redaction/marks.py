"""Marks such as `[redacted:email]`, and their entries: short hashes that tell which marks hid the same value."""

import hashlib

from tuneloop.redaction import births
from tuneloop.redaction.mentions import name_parts

# Ends the entry of a mark that took the place of a JSON number, and is a string itself.
NUMBER = ":number"

# Three hex digits are 12 bits. So many values share an entry that trying them all cannot single out the real one.
_HASH_LENGTH = 3
# Twelve bits would all but name a PIN, so a short value gets four.
_SHORT_VALUE = 6
_SHORT_HASH_LENGTH = 1
# Enough that no word of a long correction is taken for a name by chance.
_KEYED_BYTES = 4
# A number's last digits are the same with a country code, with a trunk prefix or with neither.
_SUBSCRIBER_DIGITS = 7
_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum())


def mark(kind: str) -> str:
    return f"[redacted:{kind}]"


def entry(kind: str, value: str | None, salt: str, secret: bytes) -> str:
    """`KIND:HASH`, or the kind alone for a mark whose value was never seen.

    A name has a hash for each of its words, joined by dots. A birth date's is followed by a colon and its layout.
    """
    if value is None:
        return kind
    if kind == "name":
        return "name:" + ".".join([keyed(secret, salt, part) for part in name_parts(value)])
    if kind == "birth_date":
        date, layout = births.read(value)
        return f"{kind}:{keyed(secret, salt, date)}:{layout}"
    value = _normalised(kind, value)
    digest = hashlib.sha256(f"{salt}\0{kind}\0{value}".encode()).hexdigest()
    return f"{kind}:{digest[: _SHORT_HASH_LENGTH if len(value) <= _SHORT_VALUE else _HASH_LENGTH]}"


def keyed(secret: bytes, salt: str, value: str) -> str:
    """A hash under the installation's secret. Names and birth dates are so few that a plain hash would reveal one."""
    return hashlib.blake2b(
        f"{salt}\0{value}".encode(), key=secret, digest_size=_KEYED_BYTES, person=b"marks"
    ).hexdigest()


def kind_of(entry: str) -> str:
    return entry.partition(":")[0]


def value_of(entry: str) -> str:
    """The entry without the suffix of a JSON number."""
    return entry.removesuffix(NUMBER)


def is_short(entry: str) -> bool:
    return len(entry.partition(":")[2]) == _SHORT_HASH_LENGTH


def words_of_name(entry: str) -> list[str]:
    """An entry for each word of a name. Other entries have none."""
    return [f"name:{part}" for part in entry[len("name:") :].split(".")] if entry.startswith("name:") else []


def _normalised(kind: str, value: str) -> str:
    if kind == "key":
        return value
    if kind in ("email", "ip"):
        return value.casefold().replace("%40", "@")
    if kind == "address":
        # An answer often repeats the street and leaves out the town.
        value = value.partition("\n")[0].partition(",")[0]
    bare = value.casefold().encode().translate(None, _SEPARATORS).decode()
    return bare[-_SUBSCRIBER_DIGITS:] if kind == "phone" else bare
