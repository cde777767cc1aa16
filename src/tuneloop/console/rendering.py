"""The templates. Everything that they print is escaped."""

from typing import Any

import jinja2
from fastapi import Response

from tuneloop.console import formats, highlights
from tuneloop.pipelines.methods import NEEDS
from tuneloop.samples.scores import passes

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tuneloop.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= formats.FILTERS | highlights.FILTERS
_TEMPLATES.tests["passing"] = passes
_TEMPLATES.globals |= {"methods": NEEDS, "field_rules": formats.FIELD_RULES}


def render(template: str, **shown: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(shown)


def response(html: str, status: int = 200) -> Response:
    # JSON inside a sample can spell half of a surrogate pair.
    return Response(html.encode(errors="replace"), status, media_type="text/html")
