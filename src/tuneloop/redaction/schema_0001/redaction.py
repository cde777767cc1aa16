"""Redacts one prompt or answer, and lists the values that it took."""

from functools import cache

from tuneloop.base.settings import RedactionSettings
from tuneloop.redaction.schema_0001 import marks
from tuneloop.redaction.schema_0001.scanner import Found, Scanner
from tuneloop.redaction.schema_0001.walk import Walk

DEFAULT_SETTINGS = RedactionSettings().model_dump_json()


class Redaction(Walk):
    def __init__(self, settings_json: str = DEFAULT_SETTINGS) -> None:
        self._scanner = _scanner(settings_json)
        self.found: list[Found] = []

    def rewrite(self, text: str, label: str) -> str:
        pieces: list[str] = []
        done = 0
        for one in self._scanner.find(text, label):
            pieces += text[done : one.start], marks.mark(one.kind)
            done = one.end
            self.found.append(one)
        return "".join(pieces) + text[done:]

    def may_change(self, json_text: str) -> bool:
        return self._scanner.may_find(json_text)


@cache
def _scanner(settings_json: str) -> Scanner:
    return Scanner(RedactionSettings.model_validate_json(settings_json))
