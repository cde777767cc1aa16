"""Constant fields that mean nothing here, and that programs written for runbios-sdk read. Replies inherit them."""

from typing import Annotated, Literal

from tuneloop.api.views import Payload, about

_UNUSED = about("It has no meaning here, and is kept for programs written for runbios-sdk.")
Null = Annotated[None, _UNUSED]
Zero = Annotated[Literal[0], _UNUSED]
Off = Annotated[Literal[False], _UNUSED]


class Pipeline(Payload):
    serving_taken_over_by: Null = None
    paused_reason: Null = None
    scoring_capped_until: Null = None


class Totals(Payload):
    spent_up_to: Off = False


class Storage(Payload):
    billed: Off = False
