"""The `ai.*` attributes of Vercel's AI SDK, up to version 6."""

from tuneloop.importing.logs import messages
from tuneloop.importing.logs.spans.span import Content, Span, lost_attributes, parsed, text_missing
from tuneloop.prompts.conversation import Answer

OPERATIONS = (".doGenerate", ".doStream")


def read(span: Span) -> Content:
    finish_reason = span.text("ai.response.finishReason", "ai.finishReason")
    asked, made = span.json("ai.prompt.messages"), span.json("ai.response.toolCalls")
    text = span.text("ai.response.text", "ai.response.object")
    if span.dropped_some and not (asked and span.text("ai.response.id")):  # That is set after the answer.
        raise lost_attributes()
    if not asked or not (text or made or "ai.response.text" in span.attributes):
        raise text_missing("Leave recordInputs and recordOutputs on, in experimental_telemetry.")
    listed = span.json("ai.prompt.tools")
    tools = [parsed(tool, "ai.prompt.tools") for tool in listed] if isinstance(listed, list) else None
    prompt = messages.read_prompt(asked, tools=tools, tool_choice=span.json("ai.prompt.toolChoice"))
    calls = messages.read_answer(made)[0].tool_calls if made else []
    # These are its words for a stream that stopped with no finish reason.
    is_cut = finish_reason in ("unknown", "other")
    return Content(prompt, Answer(text or "", calls), ["incomplete" if is_cut else finish_reason])
