"""Turns a conversation into tokens, in the same way for counting, training, testing and serving."""

import json
import re
from functools import lru_cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid, RequestError, Unprocessable
from tuneloop.models import files
from tuneloop.models.architecture import Architecture
from tuneloop.models.chat_template import ChatTemplate, Turn, alternating
from tuneloop.models.errors import not_trainable
from tuneloop.models.interface import RENDERING, Base, Example
from tuneloop.models.tool_call_formats import COMPACT, TAGGED, arguments_of
from tuneloop.prompts.conversation import Answer, Message, Prompt

MAX_TRAINING_TOKENS = 8192

# Put inside a control token that a user wrote, so that it is tokenised as text. No stored text has a lone surrogate.
_BREAK = "\ud800"
# An answer follows its question at once: reasoning is not part of it.
_NO_REASONING = "{%- set enable_thinking = false -%}"
_COMPACT_TOOLS = package_files("tuneloop.models").joinpath("compact_tools.jinja").read_text("utf-8").strip()
_PROBE = "tuneloop_probe"


@lru_cache(maxsize=8)
def renderer_for(base: Base, rendering: int = RENDERING) -> "Renderer":
    if rendering != RENDERING:
        message = f"This version's prompts have form {rendering}, which this release does not know; upgrade tuneloop."
        raise Unprocessable(message, "RENDERING_UNKNOWN")
    folder = files.text_folder(base)
    try:
        return Renderer(folder, base.id)
    except RequestError:
        raise
    except Exception:  # The tokenizers library raises the bare class.
        raise not_trainable(base.id, "its tokenizer or chat template cannot be read; check the model's files") from None


class Renderer:
    """A base model's tokenizer and chat template."""

    def __init__(self, folder: Path, model_id: str) -> None:
        self.model_id = model_id
        self.architecture = Architecture.read(folder, model_id)
        self.training_limit = min(self.architecture.context_length, MAX_TRAINING_TOKENS)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self._longest_token = max(map(len, self.tokenizer.get_vocab()))
        added = self.tokenizer.get_added_tokens_decoder().values()
        controls = [token.content for token in added if token.special or token.content.startswith("<")]
        inside = (f"(?<={re.escape(text[0])})(?={re.escape(text[1:])})" for text in controls if len(text) > 1)
        self._controls = tuple({text[0] for text in controls})
        self._inside_control = re.compile("|".join(inside) or "(?!)")

        config = _read_json(folder / "special_tokens_map.json") | _read_json(folder / "tokenizer_config.json")
        named = {key: value for key, value in config.items() if key.endswith("_token")}
        spelled = {key: value["content"] if isinstance(value, dict) else value for key, value in named.items()}
        specials = {key: value for key, value in spelled.items() if isinstance(value, str)}
        self.tokenizer_config, self.special_tokens = config, specials
        own = _own_template(folder, config, model_id)
        self._template, self.call_form = ChatTemplate(_NO_REASONING + own, specials), TAGGED
        if not self._writes_tagged_calls():
            self._template, self.call_form = ChatTemplate(_COMPACT_TOOLS + _NO_REASONING + own, specials), COMPACT
        self.chat_template = self._template.source  # With it, other runtimes write the same prompts.

        self.end_token = self._find_end_token(specials.get("eos_token", ""))
        declared = _read_json(folder / "generation_config.json").get("eos_token_id")
        self.end_tokens = {self.end_token, *(declared if isinstance(declared, list) else [declared])} - {None}

    def prompt_tokens(self, prompt: Prompt) -> list[int]:
        """Refuses a prompt that a local model cannot answer."""
        if prompt.has_media:
            raise Invalid(
                f"{self.model_id} reads only text; leave out images, audio and files.", "UNSUPPORTED_PARAMETER"
            )
        min_tokens, context = self._min_tokens(prompt), self.architecture.context_length
        tokens = self._encode(self._prompt_text(prompt)) if min_tokens < context else []
        if not 0 < len(tokens) < context:
            count = len(tokens) or f"at least {min_tokens}"
            raise Invalid(
                f"The prompt has {count} tokens, and {self.model_id} takes {context} with the answer; shorten it.",
                "CONTEXT_TOO_LONG",
                prompt_tokens=len(tokens) or min_tokens,
                context_tokens=context,
            )
        return tokens

    def answer_tokens(self, answer: Answer) -> list[int]:
        """What the model has to write after the prompt. It is tokenised alone, as the model will meet it."""
        return [*self._encode(self._answer_text(answer)), self.end_token]

    def count(self, example: Example) -> int:
        """With the longer of its answers. An empty one is the end token alone."""
        answer = max(len(self.answer_tokens(option)) for option in _answers(example))
        return len(self._encode(self._prompt_text(example.prompt))) + answer

    def fits(self, example: Example) -> bool:
        limit = self.training_limit
        if example.prompt.has_media or self._min_tokens(example.prompt) > limit:
            return False
        try:
            prompt = self._prompt_text(example.prompt)
            texts = [prompt + self._answer_text(answer) for answer in _answers(example)]
        except Invalid:
            return False
        # A token has at least one byte. The margin is for the end token, and spaces that a tokenizer may add.
        if max(len(text.encode(errors="surrogatepass")) for text in texts) + 3 <= limit:
            return True
        return max(map(len, texts)) // self._longest_token <= limit and self.count(example) <= limit

    def _min_tokens(self, prompt: Prompt) -> int:
        """A lower bound, by which a prompt that is far too long is refused before it is rendered."""
        characters = sum(len(message["content"]) for message in prompt.messages)
        calls = [message["tool_calls"] for message in prompt.messages if "tool_calls" in message]
        characters += len(strict_json.dump([prompt.tools, calls]))
        return max(len(prompt.messages), characters // self._longest_token)

    def _prompt_text(self, prompt: Prompt) -> str:
        turns = self._as_text([_turn(message) for message in prompt.messages])
        tools = self._as_text(prompt.tools) if prompt.tools and prompt.tool_choice != "none" else None
        try:
            return self._template.render(turns, tools)
        except Invalid:
            return self._template.render(alternating(turns), tools)

    def _answer_text(self, answer: Answer) -> str:
        calls = self._as_text([[call["function"]["name"], arguments_of(call)] for call in answer.tool_calls])
        parts = [self._as_text(answer.text), *(self.call_form.write(name, arguments) for name, arguments in calls)]
        return "\n".join(part for part in parts if part)

    def _as_text(self, value: Any) -> Any:
        """`value`, with nothing left in it that would be read as a control token."""
        if isinstance(value, str):
            text = strict_json.storable(value)
            return self._inside_control.sub(_BREAK, text) if any(map(text.__contains__, self._controls)) else text
        if isinstance(value, dict):
            return {self._as_text(key): self._as_text(inner) for key, inner in value.items()}
        return [self._as_text(inner) for inner in value] if isinstance(value, list) else value

    def _encode(self, text: str) -> list[int]:
        # The batch call lets other threads run meanwhile.
        pieces = self.tokenizer.encode_batch_fast(text.split(_BREAK), add_special_tokens=False)
        return [token for piece in pieces for token in piece.ids]

    def _writes_tagged_calls(self) -> bool:
        function = {"name": f"{_PROBE}_listed", "description": "", "parameters": {"type": "object", "properties": {}}}
        call = {"type": "function", "function": {"name": _PROBE, "arguments": {"a": 1}}}
        turns: list[Turn] = [
            {"role": "user", "content": "?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": f"{_PROBE}_result"},
        ]
        try:
            text = self._template.render(turns, [{"type": "function", "function": function}])
        except Invalid:
            return False
        written = self.tokenizer.decode(self._encode(text))
        return all(part in written for part in (f"{_PROBE}_listed", TAGGED.write(_PROBE, {"a": 1}), f"{_PROBE}_result"))

    def _find_end_token(self, declared: str) -> int:
        """The token that the template ends an answer with, which is not always the tokenizer's own."""
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _PROBE}]
        ending = self._template.render(turns, ask=False).rpartition(_PROBE)[2]
        added = self.tokenizer.get_added_tokens_decoder()
        end: int | None = next((token for token in self._encode(ending + declared) if token in added), None)
        if end is None:
            raise not_trainable(self.model_id, "it has no token that ends an answer; choose a chat model")
        return end


def _answers(example: Example) -> list[Answer]:
    return [example.answer] if example.rejected is None else [example.answer, example.rejected]


def _turn(message: Message) -> Turn:
    turn: Turn = dict(message)
    if "tool_calls" in message:
        turn["tool_calls"] = [
            {**call, "function": {"name": call["function"]["name"], "arguments": arguments_of(call)}}
            for call in message["tool_calls"]
        ]
    return turn


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _own_template(folder: Path, config: dict[str, Any], model_id: str) -> str:
    path = folder / "chat_template.jinja"
    template = path.read_text("utf-8") if path.exists() else config.get("chat_template")
    if isinstance(template, list):
        template = next((named["template"] for named in template if named["name"] == "default"), None)
    if not isinstance(template, str):
        raise not_trainable(model_id, "it has no chat template; choose its instruct variant")
    return template
