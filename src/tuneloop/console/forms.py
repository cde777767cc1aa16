"""A form's fields as the JSON values that the API takes. The API checks them."""

import math

from starlette.datastructures import QueryParams


class Fields(QueryParams):
    def text(self, name: str) -> str | None:
        return self.get(name, "").strip() or None

    def ticked(self, name: str) -> bool:
        return bool(self.get(name))

    def words(self, name: str) -> list[str]:
        return self.get(name, "").replace(",", " ").split()

    def number(self, name: str) -> int | float | str | None:
        """What is no number stays text, for the API to refuse by name."""
        text = self.text(name)
        try:
            number = float(text or "")
        except ValueError:
            return text
        return text if not math.isfinite(number) else int(number) if number.is_integer() else number

    def share(self, name: str) -> float | str | None:
        """People type percents."""
        number = self.number(name)
        return round(number / 100, 10) if isinstance(number, int | float) else number

    def conditions(self) -> dict[str, object]:
        """The fields that a dataset and a pipeline both narrow their samples by."""
        texts = {name: self.text(name) for name in ("origin", "from", "to")}
        return {"feedback": self.getlist("feedback"), "model": self.text("answered_by"), **texts}
