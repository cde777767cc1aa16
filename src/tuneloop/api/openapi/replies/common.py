"""Errors, keys, aliases, and the parts that several replies share."""

from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from typing_extensions import TypedDict

from tuneloop.access.keys import Key
from tuneloop.api.common import Deleted, Named, Sentence, Storage, Total
from tuneloop.api.runbios import Null, Off, Zero
from tuneloop.api.views import about

__all__ = ["Deleted", "Named", "Null", "Off", "Sentence", "Storage", "Total", "Zero", "about"]
Empty = Annotated[list[int], about("It has no meaning here, and is kept for programs written for runbios-sdk.")]
Object = dict[str, Any]


class Fault(TypedDict):
    code: str
    message: Annotated[str, about("What is wrong, and what to do.")]


class Error(TypedDict):
    error: Fault
    have: NotRequired[Annotated[int, about("With NOT_ENOUGH_SAMPLES.")]]
    need: NotRequired[Annotated[int, about("With NOT_ENOUGH_SAMPLES.")]]
    resumes_at: NotRequired[Annotated[datetime, about("With MONTHLY_LIMIT_REACHED.")]]
    place: NotRequired[Annotated[str, about("The field at fault, in a grader, a rubric, a verdict or an answer.")]]
    signal: NotRequired[Annotated[Object, about("With ALREADY_CORRECTED: the correction, if the key may read it.")]]
    import_id: NotRequired[Annotated[str, about("With an import that was refused.")]]


class Health(TypedDict):
    status: Literal["ok"]


class Readiness(TypedDict):
    status: Literal["ready", "degraded", "not_ready"]
    checks: dict[str, Literal["ok", "failing"]]


class KeyReply(TypedDict):
    key: Key


class NewKey(KeyReply):
    secret: Annotated[str, about("The key itself. It is never shown again.")]


class KeyList(TypedDict):
    keys: list[Key]


class Alias(TypedDict):
    workspace_id: str
    name: str
    target_inference_id: Annotated[str, about("A version's deployment ID.")]
    previous_target_inference_id: str | None
    shadows_inference_id: Null
    set_by: str
    origin: str | None
    created_at: datetime
    updated_at: datetime


class AliasReply(TypedDict):
    alias: Alias


class AliasList(TypedDict):
    aliases: list[Alias]
