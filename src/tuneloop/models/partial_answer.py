"""An answer while it is generated, for the local engine and for vLLM alike."""

import math
from collections.abc import Sequence
from pathlib import Path

from tokenizers.decoders import DecodeStream

from tuneloop.models import closed_set, decoder_familiarity
from tuneloop.models.errors import engine_error
from tuneloop.models.grammar import ClosedSetConstraint, GrammarConstraint, Mask, ToolCallConstraint, constraint_for
from tuneloop.models.interface import Reply, Sampling, Weights
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer, Prompt


class StopSequenceFilter:
    """Streams text, holding back whatever may be the start of a stop sequence or of a tool call."""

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


class PartialAnswer:
    """The tokens so far, the constraint on the next, and the text and reply that they make."""

    def __init__(self, weights: Weights, prompt: Prompt, sampling: Sampling) -> None:
        """Refuses a request that cannot be answered."""
        self.renderer = renderer_for(weights.base, weights.rendering)
        self.tokens = self.renderer.prompt_tokens(prompt)
        self.prompt_length = len(self.tokens)
        context = self.renderer.architecture.context_length
        self.max_length = min(context, self.prompt_length + (sampling.max_tokens or context))
        self._constraint: GrammarConstraint | ToolCallConstraint | ClosedSetConstraint | None = constraint_for(
            prompt, self.renderer
        )
        if weights.adapter and closed_set.applies(prompt) and (answers := closed_set.read(Path(weights.adapter))):
            self._constraint = ClosedSetConstraint(answers, self.renderer)
        known = decoder_familiarity.read(Path(weights.adapter)) if weights.adapter else None
        self._is_unfamiliar = bool(known and known.is_unfamiliar(prompt))
        self._logprob = 0.0

        self._may_call = bool(prompt.tools) and prompt.tool_choice != "none"
        marker = self.renderer.call_form.marker
        self._decoding = DecodeStream(skip_special_tokens=True)
        self._decoded = 0
        self._until_stop = StopSequenceFilter(sampling.stop)
        self._until_call = StopSequenceFilter([f"\n{marker}", marker] if self._may_call else [])
        self._output: list[str] = []

    def allowed(self, wanted: int) -> Mask | None:
        """What may come next, where the model would write `wanted` by itself. None: anything."""
        return self._constraint.allowed(wanted) if self._constraint else None

    def add(self, token: int, logprob: float) -> tuple[str, Reply | None]:
        """Appends a token. Returns the text that can now be streamed, and the reply if the answer is complete."""
        self._logprob += logprob
        if math.isnan(self._logprob):
            raise engine_error("the model's output is not a number")
        self.tokens.append(token)
        ended = token in self.renderer.end_tokens
        if self._constraint and not ended:
            self._constraint.accept(token)
        piece = "" if ended else self._decoding.step(self.renderer.tokenizer, token) or ""
        self._decoded += len(piece)
        over = ended or len(self.tokens) >= self.max_length
        if over:
            # The stream keeps back a last character that is incomplete, or that really is U+FFFD.
            written = self.tokens[self.prompt_length : -1 if ended else None]
            piece += self.renderer.tokenizer.decode(written)[self._decoded :]
        self._output.append(self._until_stop.feed(piece) + (self._until_stop.flush() if over else ""))
        text = self._until_call.feed(self._output[-1])
        if not over and self._until_stop.ended_by is None:
            return text, None
        return text + self._until_call.flush(), self._reply(ended)

    def _reply(self, ended: bool) -> Reply:
        output, stop = "".join(self._output), self._until_stop.ended_by
        return Reply(
            self.renderer.call_form.split(output) if self._may_call else Answer(output),
            "stop_sequence" if stop is not None else "end" if ended else "length",
            self.prompt_length,
            len(self.tokens) - self.prompt_length,
            stop,
            self._logprob,
            self._is_unfamiliar,
        )
