"""Holds replies to /openapi.json, and remembers which of its promises they have shown."""

import re
from datetime import datetime
from urllib.parse import urlsplit

from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators
from jsonschema.exceptions import best_match

_FORMATS = FormatChecker(["date"])
_FORMATS.checks("date-time", ValueError)(lambda text: not isinstance(text, str) or datetime.fromisoformat(text).tzinfo)


def operations_of(document):
    return [(method.upper(), path, one) for path, ones in document["paths"].items() for method, one in ones.items()]


class Contract:
    def __init__(self, document):
        self.document, self.answered, self.fields_seen, self.faults = document, set(), set(), {}
        self._validator = validators.extend(Draft202012Validator, {"properties": self._no_other_properties})

    def operation(self, method, url):
        return next(
            one
            for its_method, path, one in operations_of(self.document)
            if its_method == method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), urlsplit(url).path)
        )

    def check(self, reply, **_):
        """A response hook of `requests`."""
        operation, status = self.operation(reply.request.method, reply.url), str(reply.status_code)
        promised = operation["responses"].get(status) or operation["responses"][f"{status[0]}XX"]
        if "$ref" in promised:
            promised = self.document["components"]["responses"][promised["$ref"].rsplit("/", 1)[1]]
        kind = reply.headers["Content-Type"].split(";")[0]
        content = promised["content"][kind]
        if reply.ok:
            self.answered.add(operation["operationId"])
        if reply.url.split("/")[3] == "v1":
            assert {name for name in reply.headers.lower_items() if name[0].startswith("x-loop-")} <= {
                (name.lower(), reply.headers.get(name)) for name in promised.get("headers", ())
            }
        if kind == "application/json":
            for fault in self.faults_of(reply.json(), content["schema"]):
                self.faults.setdefault(fault, operation["operationId"])

    def faults_of(self, value, schema):
        validator = self._validator(schema | {"components": self.document["components"]}, format_checker=_FORMATS)
        deepest = [best_match([error]) for error in validator.iter_errors(value)]
        return [re.sub(r"\[\d+]", "[]", f"{error.json_path}: {error.message[-200:]}") for error in deepest]

    def _no_other_properties(self, validator, properties, value, schema):
        """The document leaves objects open, so that clients survive a new field. Here that field is a fault."""
        yield from Draft202012Validator.VALIDATORS["properties"](validator, properties, value, schema)
        if isinstance(value, dict):
            self.fields_seen |= {(schema.get("title"), name) for name in value}
            if not schema.get("additionalProperties"):
                yield from (ValidationError(f"{name} is undocumented") for name in value.keys() - properties.keys())
