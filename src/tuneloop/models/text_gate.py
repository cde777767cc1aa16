"""Lets an answer's text through as it is made, but nothing that may turn out to begin a stop sequence or a call."""

from collections.abc import Sequence


class StopSequenceFilter:
    def __init__(self, endings: Sequence[str]) -> None:
        self._endings = [ending for ending in endings if ending]
        self._held = ""
        self.ended_by: str | None = None

    def feed(self, text: str) -> str:
        """What is now certain to come before any ending."""
        if self.ended_by is not None:
            return ""
        held = self._held + text
        # The ending that is complete first wins, so that the result does not depend on how the text was cut.
        found = [(at + len(ending), at, ending) for ending in self._endings if (at := held.find(ending)) >= 0]
        if found:
            _, at, self.ended_by = min(found)
            self._held = ""
            return held[:at]
        partial_matches = (
            at for at in range(len(held)) if any(ending.startswith(held[at:]) for ending in self._endings)
        )
        at = next(partial_matches, len(held))
        self._held = held[at:]
        return held[:at]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
