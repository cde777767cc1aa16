"""A form's fields as the JSON values that the API takes. The API checks them."""

import math
from collections.abc import Iterable
from typing import Any

from starlette.datastructures import QueryParams

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.pipelines.declarations import Setting


class Fields(QueryParams):
    """The fields of a form or a query."""

    def text(self, name: str) -> str | None:
        return self.get(name, "").strip() or None

    def ticked(self, name: str) -> bool:
        return bool(self.get(name))

    def words(self, name: str) -> list[str]:
        return self.get(name, "").replace(",", " ").split()

    def lines(self, name: str) -> list[str]:
        return [line for line in self.get(name, "").splitlines() if line.strip()]

    def number(self, name: str) -> int | float | str | None:
        """A text that is not a number is returned as it is, for the API to refuse by name."""
        text = self.text(name)
        try:
            number = float(text or "")
        except ValueError:
            return text
        return text if not math.isfinite(number) else int(number) if number.is_integer() else number

    def numbers(self, *names: str) -> dict[str, Any]:
        """Those that are filled in, so that the API's defaults hold for the rest."""
        return {name: self.number(name) for name in names if self.text(name)}

    def share(self, name: str) -> float | str | None:
        """A share from 0 to 1, which people type in percent."""
        number = self.number(name)
        return round(number / 100, 10) if isinstance(number, int | float) else number

    def settings(self, declared: Iterable[Setting]) -> dict[str, Any]:
        """The values of a pipeline's declared settings, by their places in the request."""
        readers = {bool: self.ticked, int: self.number, float: self.number, str: self.text}
        return {
            setting.place: (self.share if setting.about.is_share else readers[setting.kind])(setting.name)
            for setting in declared
        }

    def exactly(self, name: str) -> list[str]:
        """The texts that a page put in hidden fields as JSON strings."""
        texts = [strict_json.parse(text, name) for text in self.getlist(name)]
        if not all(isinstance(text, str) for text in texts):
            raise Invalid(f"{name} must be a JSON string.")
        return texts

    def field_rules(self) -> dict[str, str]:
        """`test.fields`: the rules for the fields that the page listed, and for one that was typed."""
        rules = dict(zip(self.exactly("field"), self.getlist("rule"), strict=False))
        if typed := self.text("other_field"):
            rules[typed] = self.get("other_rule", "")
        return {field: rule for field, rule in rules.items() if rule}

    def conditions(self) -> dict[str, object]:
        """The fields that a dataset and a pipeline both narrow their samples by."""
        texts = {name: self.text(name) for name in ("origin", "from", "to")}
        return {"feedback": self.getlist("feedback"), "model": self.text("answered_by"), **texts}

    def sample_choice(self) -> dict[str, Any]:
        """The samples that a run or a preview takes."""
        within = {"pipeline_id": self.text("pipeline"), "datasets": self.words("datasets")}
        return {"feedback": self.words("feedback_statuses"), "limit": self.number("limit"), **within}

    def tool_calls(self) -> list[dict[str, Any]]:
        calls = [
            {
                "name": name.strip(),
                "arguments": strict_json.parse(text.strip() or "{}", f"What is passed to {name[:80]}"),
            }
            for name, text in zip(self.getlist("tool"), self.getlist("arguments"), strict=False)
        ]
        if not all(isinstance(call["arguments"], dict) for call in calls):
            raise Invalid('A tool call\'s arguments are a JSON object, such as {"order": 1042}.')
        return calls
