"""The request parameters that a local model supports, for each API. Any other is refused by name."""

from abc import abstractmethod
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from tuneloop.base.errors import Invalid
from tuneloop.models.interface import Reply, Sampling
from tuneloop.prompts.conversation import Answer, Prompt

INCLUDE_LOGPROBS = "message.output_text.logprobs"

Count = Annotated[int, Field(ge=1, lt=2**31)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Stop = Annotated[str, Field(min_length=1, max_length=1000)]
Stops = Annotated[list[Stop], Field(max_length=16)]

# These concern a provider's billing, caches and queues, and change no answer.
_IGNORED_PARAMETERS = {
    "cache_control",
    "inference_geo",
    "metadata",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "speed",
    "store",
    "user",
}


class _StrictFields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        # pydantic describes every unknown field, and only the first is named.
        given = ((name, value) for name, value in fields.items() if value is not None)
        return dict(islice(given, len(cls.model_fields) + 1))


class StreamOptions(_StrictFields):
    include_usage: bool = False
    include_obfuscation: bool = False


class Parameters(_StrictFields):
    """Those that all three APIs share. Fields of type `Any` belong to the prompt, and are checked with it."""

    model: str
    stream: bool = False
    # Greedy unless asked otherwise, since that is how a version was tested.
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    top_p: Annotated[float, Field(ge=0, le=1)] = 1.0
    top_k: Count | None = None
    tools: Any = None
    tool_choice: Any = None

    @classmethod
    def read(cls, body: dict[str, Any]) -> Self:
        try:
            return cls.model_validate({name: value for name, value in body.items() if name not in _IGNORED_PARAMETERS})
        except ValidationError as error:
            problem = error.errors()[0]
        name = ".".join(str(part) for part in problem["loc"])[:100]
        param = ".".join(part for part in problem["loc"] if isinstance(part, str))[:100]
        if problem["type"] == "extra_forbidden":
            raise _unsupported(name, param)
        if problem["type"] == "literal_error":
            raise _unsupported(f"{name} other than {problem['ctx']['expected']}", param)
        raise Invalid(f"{name} is wrong: {problem['msg']}.", param=param)

    @property
    @abstractmethod
    def one_call_at_most(self) -> bool: ...

    @property
    def wants_logprobs(self) -> bool:
        return False

    def refuse_logprobs(self) -> None:
        """For a decoder, whose caller would expect a log-probability for each token."""
        if self.wants_logprobs:
            raise _unsupported("logprobs for each token", "logprobs")

    def sampling(self) -> Sampling:
        return Sampling(temperature=self.temperature, top_p=self.top_p, top_k=self.top_k)

    def check(self, prompt: Prompt) -> None:
        """Refuses what the prompt holds that no local model can take."""
        for message in prompt.messages:
            if "omitted" in message:
                raise _unsupported(f"content of type {message['omitted'][0]}", f"content.{message['omitted'][0]}")
        names = [_function_name(tool, "tools") for tool in prompt.tools or ()]
        choice = prompt.tool_choice
        if isinstance(choice, dict) and _function_name(choice, "tool_choice") not in names:
            raise Invalid("tool_choice names a function that is not in tools.", param="tool_choice")
        if isinstance(choice, str) and choice not in ("none", "auto", "required"):
            raise Invalid("tool_choice must be none, auto, required or a function.", param="tool_choice")
        if choice == "required" and not names:
            raise Invalid("tool_choice requires a tool, so tools must list one.", param="tool_choice")
        match prompt.response_format:
            case None | {"type": "text" | "json_object"} | {"type": "json_schema", "json_schema": {"schema": dict()}}:
                return
        raise _unsupported(
            "a response_format other than text, json_object, or json_schema with a schema", "response_format"
        )

    def allowed(self, reply: Reply) -> Reply:
        """The reply with only its first tool call, if the request forbids parallel ones."""
        if not self.one_call_at_most:
            return reply
        return replace(reply, answer=Answer(reply.answer.text, reply.answer.tool_calls[:1]))


class OpenAIParameters(Parameters):
    parallel_tool_calls: bool = True
    stream_options: StreamOptions = StreamOptions()
    top_logprobs: Literal[0] = 0

    @property
    def one_call_at_most(self) -> bool:
        return not self.parallel_tool_calls

    def check(self, prompt: Prompt) -> None:
        # The prompt holds a freeform tool as a function, but the caller would not understand a function call.
        if any(tool.get("type") == "custom" for tool in self.tools or ()):
            raise _unsupported("tools of type custom", "tools.custom")
        super().check(prompt)


class ChatParameters(OpenAIParameters):
    messages: Any = None
    response_format: Any = None
    max_tokens: Count | None = None
    max_completion_tokens: Count | None = None
    presence_penalty: Penalty = 0.0
    frequency_penalty: Penalty = 0.0
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    stop: Stops = []
    n: Literal[1] = 1
    logprobs: bool = False
    modalities: Annotated[list[Literal["text"]], Field(fail_fast=True)] = []
    reasoning_effort: Literal["none"] = "none"
    verbosity: Literal["medium"] = "medium"

    @classmethod
    def read(cls, body: dict[str, Any]) -> Self:
        stop = body.get("stop")
        tidied = {"stop": [stop] if isinstance(stop, str) else stop, "logit_bias": body.get("logit_bias") or None}
        return super().read(body | tidied)

    @property
    def wants_logprobs(self) -> bool:
        return self.logprobs

    def sampling(self) -> Sampling:
        return replace(
            super().sampling(),
            max_tokens=self.max_completion_tokens or self.max_tokens,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            seed=self.seed,
            stop=tuple(self.stop),
        )


class TextOptions(_StrictFields):
    format: Any = None
    verbosity: Literal["medium"] = "medium"


class ReasoningOptions(_StrictFields):
    effort: Literal["none"] = "none"


class ResponsesParameters(OpenAIParameters):
    input: Any = None
    instructions: str | None = None
    text: TextOptions = TextOptions()
    max_output_tokens: Count | None = None
    background: Literal[False] = False
    include: Annotated[
        list[Literal["reasoning.encrypted_content", "message.output_text.logprobs"]], Field(fail_fast=True)
    ] = []
    reasoning: ReasoningOptions = ReasoningOptions()
    truncation: Literal["disabled"] = "disabled"

    @property
    def wants_logprobs(self) -> bool:
        return INCLUDE_LOGPROBS in self.include

    def sampling(self) -> Sampling:
        return replace(super().sampling(), max_tokens=self.max_output_tokens)


class OutputOptions(_StrictFields):
    format: Any = None


class ThinkingOptions(BaseModel):
    type: Literal["disabled"]


class MessagesParameters(Parameters):
    messages: Any = None
    system: Any = None
    output_config: OutputOptions = OutputOptions()
    output_format: Any = None
    max_tokens: Count | None = None
    stop_sequences: Stops = []
    thinking: ThinkingOptions | None = None

    @property
    def one_call_at_most(self) -> bool:
        return isinstance(self.tool_choice, dict) and self.tool_choice.get("disable_parallel_tool_use") is True

    def sampling(self) -> Sampling:
        return replace(super().sampling(), max_tokens=self.max_tokens, stop=tuple(self.stop_sequences))

    def check(self, prompt: Prompt) -> None:
        super().check(prompt)
        # In this API, and only in this one, it means "go on from these words".
        if prompt.messages[-1]["role"] == "assistant":
            raise _unsupported("a last message from the assistant (a prefill)", "prefill")


def _function_name(tool: dict[str, Any], place: str) -> str:
    match tool:
        case {"type": "function", "function": {"name": str(name)}} if name:
            return name
        case {"type": "function"}:
            raise Invalid(f"Each function in {place} needs a name.", param=place)
    kind = str(tool.get("type"))[:40]
    raise _unsupported(f"{place} of type {kind}", f"{place}.{kind}")


def _unsupported(what: str, param: str) -> Invalid:
    message = f"A local model cannot honour {what}. Leave it out, or call an upstream's model."
    return Invalid(message, "UNSUPPORTED_PARAMETER", param=param)
