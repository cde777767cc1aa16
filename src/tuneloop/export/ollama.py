"""An Ollama Modelfile. Ollama's templates are Go's, so one is derived from what the Jinja template writes."""

import json
import re

from tuneloop.base.errors import Invalid
from tuneloop.export.inputs import ExportInput
from tuneloop.models.chat_template import ChatTemplate

_SLOT = "tuneloop_slot_"


def modelfile(inputs: ExportInput, gguf_name: str) -> str:
    renderer = inputs.renderer
    parameters = [("temperature", "0"), ("repeat_penalty", "1"), ("num_ctx", str(renderer.training_limit))]
    parameters += [("stop", f'"{renderer.tokenizer.id_to_token(end)}"') for end in sorted(renderer.end_tokens)]
    lines = [f"FROM ./{gguf_name}", *(f"PARAMETER {name} {value}" for name, value in parameters)]
    try:
        lines.append(f'TEMPLATE """{_go_template(ChatTemplate(inputs.chat_template, {}))}"""')
    except Invalid:
        lines.append("# The chat template does not write one turn after another. Add a TEMPLATE that matches it.")
    return "\n".join(lines) + "\n"


def _go_template(template: ChatTemplate) -> str:
    """Writes before each message what the Jinja template writes between that role and the one before it."""
    system, after_system, assistant, after_assistant, ending = _gaps(template, "system", "user", "assistant", "user")
    opening, _ = _gaps(template, "user")
    return (
        '{{ $before := "nobody" }}{{ range .Messages }}'
        + ('{{ if eq .Role "system" }}' + system)
        + ('{{ else if eq .Role "assistant" }}' + assistant)
        + ('{{ else if eq $before "nobody" }}' + opening)
        + ('{{ else if eq $before "system" }}' + after_system)
        + ("{{ else }}" + after_assistant)
        + ("{{ end }}{{ .Content }}{{ $before = .Role }}{{ end }}" + ending)
    )


def _gaps(template: ChatTemplate, *roles: str) -> list[str]:
    """The texts around the messages of a conversation of `roles`, each as a Go action that prints it."""
    text = template.render([{"role": role, "content": f"{_SLOT}{number}"} for number, role in enumerate(roles)])
    pieces = re.split(rf"{_SLOT}(\d)", text)
    if pieces[1::2] != [str(number) for number in range(len(roles))]:
        raise Invalid("The template moves or drops messages.")
    return ["{{ " + json.dumps(gap, ensure_ascii=False) + " }}" for gap in pieces[::2]]
