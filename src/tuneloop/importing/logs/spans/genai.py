"""OpenTelemetry's conventions for generative AI, which Vercel's SDK follows from version 7."""

from tuneloop.importing.dialects import turns
from tuneloop.importing.logs import messages
from tuneloop.importing.logs.spans import openllmetry
from tuneloop.importing.logs.spans.span import Content, Span, lost_attributes, text_missing

OPERATIONS = ("chat", "generate_content", "text_completion")


def read(span: Span) -> Content:
    asked, answered = span.json("gen_ai.input.messages"), span.json("gen_ai.output.messages")
    system = span.attributes.get("gen_ai.system_instructions")
    if span.dropped_some and not (asked and answered):
        raise lost_attributes()
    if not asked or not answered or (not system and "gen_ai.system_instructions_ref" in span.attributes):
        setting = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
        raise text_missing(f"Set {setting}. With OpenLLMetry, leave TRACELOOP_TRACE_CONTENT unset.")
    if span.text("gen_ai.request.previous_response.id"):
        raise turns.part_missing()
    if isinstance(system, str) and system.startswith("[{"):  # Some instrumentations write plain text.
        system = span.json("gen_ai.system_instructions")
    tools, wanted = span.json("gen_ai.tool.definitions"), openllmetry.response_format(span)
    prompt = messages.read_prompt(asked, system=system, tools=tools, response_format=wanted)
    # The instructions are an attribute of their own, so the messages alone are no whole copy of the request.
    if span.dropped_some and prompt.messages[0]["role"] != "system":
        raise lost_attributes()
    answer, finish_reason = messages.read_answer(answered)
    return Content(prompt, answer, [finish_reason])
