"""`tuneloop ask` and `tuneloop chat`."""

import json
import sys
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from typing import Annotated

import typer

from tuneloop.base.errors import Invalid, NotFound, Unavailable
from tuneloop.cli import completion, lookup
from tuneloop.cli.api import Json, given
from tuneloop.cli.connection import ApiError
from tuneloop.cli.output import ask_line, plain, read_stdin
from tuneloop.cli.session import Session
from tuneloop.cli.views import formats

Target = Annotated[
    str, typer.Argument(help="A pipeline, or any model that the gateway knows.", autocompletion=completion.slugs)
]


@dataclass(frozen=True)
class AskOptions:
    """The options that `ask` and `chat` share."""

    model: Annotated[
        str | None, typer.Option(help="Ask this model in place of the live version.", autocompletion=completion.models)
    ] = None
    system: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="The system prompt, or '' for none.", show_default="the newest good sample's"
        ),
    ] = None
    save: Annotated[bool, typer.Option("--save", help="Save each answer as a sample of the pipeline.")] = False
    temperature: Annotated[float | None, typer.Option(min=0, max=2, show_default="0 for a live version")] = None
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The longest answer.")] = None


@dataclass
class _Conversation:
    request: Json
    messages: list[Json]
    headers: dict[str, str] = field(default_factory=dict)


def ask(
    session: Session,
    options: AskOptions,
    target: Target,
    question: Annotated[str, typer.Argument(help="The question, or - for standard input.")],
) -> None:
    """Ask a pipeline's live version, or another model, one question."""
    _take_turn(session, _open(session, target, options), read_stdin() if question == "-" else question)


def chat(session: Session, options: AskOptions, target: Target) -> None:
    """Talk with a pipeline's live version, or another model. Ctrl-D ends it."""
    conversation = _open(session, target, options)
    while (line := ask_line("> ")) is not None:
        if line:
            _take_turn(session, conversation, line)


def _open(session: Session, target: str, options: AskOptions) -> _Conversation:
    request = given(model=options.model or target, temperature=options.temperature, max_tokens=options.max_tokens)
    conversation = _Conversation(request, [{"role": "system", "content": options.system}] if options.system else [])
    pipeline = _pipeline(session, target)
    if pipeline is None:
        if options.save or options.model:
            raise NotFound(f"--save and --model need a pipeline that this key can read, and {target[:80]} is none.")
        return conversation
    if options.save:
        conversation.headers["X-Loop-Pipeline"] = pipeline["own_tag"]
    if not options.model:
        # As it was tested. A takeover may pass the call on to a model that takes no temperature.
        conversation.request = ({} if pipeline["takeover"] else {"temperature": 0}) | request
        conversation.request["model"] = pipeline["serving_name"]
    if options.system is None:
        _copy_context(session, conversation, pipeline["own_tag"])
    return conversation


def _pipeline(session: Session, target: str) -> Json | None:
    for slug in dict.fromkeys([target, target.removeprefix("loop-")]):
        try:
            return lookup.pipeline(session.api, slug)
        except NotFound:
            continue
        except ApiError as refused:
            if refused.status not in (403, 404):
                raise
    return None


def _copy_context(session: Session, conversation: _Conversation, slug: str) -> None:
    """Copies a sample's system prompt, tools and schema: a version answers well only under those it learned."""
    good = session.api.get("traces", pipeline=slug, signal="good", limit=1)["traces"]
    for newest in good or session.api.get("traces", pipeline=slug, limit=1)["traces"]:
        conversation.messages += [message for message in newest["messages"][:1] if message["role"] == "system"]
        conversation.request |= given(**{name: newest[name] for name in ("tools", "tool_choice", "response_format")})
        parts = {"system prompt": conversation.messages, "tools": newest["tools"], "format": newest["response_format"]}
        if borrowed := " and ".join(name for name, part in parts.items() if part):
            whose = "newest good sample" if good else "newest sample"
            session.output.remark(f"With the {borrowed} of the {whose}. --system asks without that.")


def _take_turn(session: Session, conversation: _Conversation, question: str) -> None:
    if not question.strip():
        raise Invalid("The question is empty.")
    connection, output = session.api.connection, session.output
    conversation.messages.append({"role": "user", "content": question})
    streamed = not session.as_json and "tools" not in conversation.request
    body = conversation.request | {"messages": conversation.messages, "stream": streamed}
    with connection.open("POST", "/v1/chat/completions", body, conversation.headers) as reply:
        try:
            result = _print_stream(reply) if streamed else _whole(reply)
        except BrokenPipeError:
            raise
        except (OSError, HTTPException, ValueError, LookupError):
            raise Unavailable("The answer was cut short. Ask again.") from None
    sample_id, by = reply.headers["X-Loop-Sample-Id"], reply.headers["X-Loop-Answered-By"] or body["model"]
    output.json(result | {"answered_by": by, "sample_id": sample_id})
    text = formats.said(result["answer"], result["tool_calls"])
    if not (streamed or session.as_json):
        print(plain(text), flush=True)
    # Nothing here runs a tool, and a call without its result would make the next turn invalid.
    conversation.messages.append({"role": "assistant", "content": text})
    output.remark(
        f"Answered by {by}{', and cut off at its length limit' if result['finish_reason'] == 'length' else ''}."
    )
    if sample_id:
        output.suggest("Saved. If it is right", "samples", "feedback", sample_id, "good")
    elif conversation.headers:
        output.remark("It was not saved. See whether the pipeline's source is on with `tuneloop sources list`.")


def _whole(reply: HTTPResponse) -> Json:
    choice = json.load(reply)["choices"][0]
    said = {"answer": choice["message"].get("content"), "tool_calls": choice["message"].get("tool_calls")}
    return said | {"finish_reason": choice.get("finish_reason")}


def _print_stream(reply: HTTPResponse) -> Json:
    text, finish = "", None
    try:
        for line in reply:
            if not line.startswith(b"data:") or (data := line.removeprefix(b"data:").strip()) == b"[DONE]":
                continue
            event = json.loads(data)
            if error := event.get("error"):
                raise Unavailable(error["message"])
            for choice in event.get("choices") or []:
                piece, finish = choice.get("delta", {}).get("content") or "", choice.get("finish_reason") or finish
                text += piece
                sys.stdout.write(plain(piece))
                sys.stdout.flush()
    finally:
        print(flush=True)
    if finish is None:
        raise ValueError("no finish reason")
    return {"answer": text, "tool_calls": None, "finish_reason": finish}
