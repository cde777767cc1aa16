"""Tells that two logged calls are one: they have the same ID and the same content."""

import hashlib
import json

from tuneloop.base import strict_json
from tuneloop.prompts.conversation import Answer, Message, Prompt
from tuneloop.providers.formats.reasoning import without_reasoning


def of_call(call_id: str, prompt: Prompt, answer: Answer) -> str:
    return f"logged {of_content(prompt, answer, call_id)}"


def of_content(prompt: Prompt, answer: Answer, call_id: str = "") -> str:
    """A digest without what two instrumentations of one call may differ in: tools, schema and tool calls' IDs."""
    texts = [call_id, *map(said, prompt.messages), said(without_reasoning(answer).to_message())]
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:32]


def said(message: Message) -> str:
    """Some logs join a message's parts with a line break, and some respell the arguments' JSON."""
    text = message["role"] + "\1" + message["content"].strip().replace("\n", "")
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        text += "\1" + json.dumps([name, strict_json.parse_or(arguments, arguments)], sort_keys=True)
    return text
