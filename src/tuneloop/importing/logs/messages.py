"""Reads the prompt and the answer that a tracing tool has logged, in whichever dialect."""

from dataclasses import replace
from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.dialects import gemini, langchain, parts, replies, requests, streams, turns
from tuneloop.importing.dialects.turns import Turn
from tuneloop.importing.dialects.values import as_object, first, first_text, folded, loaded
from tuneloop.importing.logs import identity
from tuneloop.importing.logs.call import CallFacts, LoggedCall
from tuneloop.importing.shapes import conversations
from tuneloop.importing.shapes.columns import is_blank
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats import broken_answers, usage

_SETTINGS = ("system", "tools", "functions", "tool_choice", "response_format", "output_config", "output_format")
_AROUND_A_PROMPT = {"prompt", "system", "model", "temperature", "max_tokens", "stream"}
_LIMITS = ("maxcompletiontokens", "maxoutputtokens", "maxtokens")


def read_prompt(
    messages: Any, *, system: Any = None, tools: Any = None, tool_choice: Any = None, response_format: Any = None
) -> Prompt:
    """`messages` is a list of them, a whole request, or the user's text. Each value may also be JSON text.

    The others count where the messages or the request have none of their own.
    """
    settings = {"system": system, "tools": tools, "tool_choice": tool_choice, "response_format": response_format}
    return _prompt(_request(messages, settings), [])


def read_answer(output: Any) -> tuple[Answer, Any]:
    """The answer and its finish reason, from a text, a message, its parts, a list of choices or a whole reply."""
    *leading_up, turn = _answer_turns(output)
    if leading_up:
        raise Invalid("The output is several steps of an agent, and not the answer to one call.")
    return conversations.read_answer(turn), _finish_reason(turn)


def read_call(
    shape: str, asked: Any, output: Any, settings: dict[str, Any] | None = None, facts: CallFacts | None = None
) -> LoggedCall:
    """`settings` are the request's other fields and a `finish_reason`, where the log keeps those apart.

    `facts` are the log's own. The reply's outrank them, since a tracing tool may only have estimated the tokens.
    """
    settings, request = settings or {}, _request(asked, settings or {})
    parameters = folded(settings) | folded(request)
    *leading_up, turn = _answer_turns(output, several_choices=str(parameters.get("n", 1)) != "1")
    answer = conversations.read_answer(turn)
    prompt = before_answer(_prompt(request, leading_up), answer)
    facts = _facts(request, output, turn, facts or CallFacts())
    reported = as_object(answer.text)
    if reported.keys() == {"error"} and reported["error"] and not facts.usage.completion_tokens:
        raise replies.failed()  # A model that had written this would have used tokens.
    limit = first(parameters, *_LIMITS)
    # Many logs leave the finish reason out. As at the gateway, only JSON shows by itself that it is whole.
    is_json = answer.text.lstrip().startswith(("{", "[")) and broken_answers.is_json(answer.text)
    at_limit = bool(limit) and str(limit) == str(facts.usage.completion_tokens) and not is_json
    why_broken = broken_answers.why_broken(prompt, answer, turn, settings, {"finish_reason": at_limit and "length"})
    return LoggedCall(shape, prompt, answer, facts, why_broken or (None if answer else "The answer is empty."))


def before_answer(prompt: Prompt, answer: Answer) -> Prompt:
    """An app may add the answer to its list of messages before that list is logged."""
    *before, last = prompt.messages
    if before and last["role"] == "assistant" and identity.said(last) == identity.said(answer.to_message()):
        return replace(prompt, messages=before)
    return prompt


def _request(asked: Any, settings: dict[str, Any]) -> dict[str, Any]:
    value = _as_request(conversations.unwrapped(asked))
    if isinstance(value.get("messages"), list):
        value = value | {"messages": [_with_calls_from_text(message) for message in value["messages"]]}
    request = requests.read(value)
    fallbacks = settings | requests.read_settings(settings | {"system": _loaded_system(settings.get("system"))})
    return request | {name: fallbacks.get(name) for name in _SETTINGS if not request.get(name)}


def _as_request(asked: Any) -> dict[str, Any]:
    match value := loaded(asked):
        case list() if turns.are_turns(value):
            return {"messages": value}
        case dict() if requests.is_request(value):
            return dict(value)
        case {"content": _} | {"parts": _} if turns.are_turns([value]):
            return {"messages": [value]}
        case {"content": "role"}:  # What is left of messages that LangSmith's exporter has mangled.
            raise conversations.hidden()
        case {"input": str(), "model": _} | {"contents": _, "config": _}:
            return dict(value)
        case {"prompt": str(text)} if value.keys() <= _AROUND_A_PROMPT:
            return {**value, "messages": [{"role": "user", "content": text}]}
        case {"args": [], "kwargs": dict(inner)} if inner:  # Those of a function that a decorator traced.
            if requests.is_request(inner) or "prompt" in inner:
                return _as_request(inner)
        case {"args": [inner]} if not value.get("kwargs") and value.keys() <= {"args", "kwargs"}:
            return _as_request(inner)
        case {"messages": list()} | [{"role": _}, *_]:
            raise Invalid("The messages must be a list of objects, each with a role and content.")
    if is_blank(asked):
        raise Invalid("The question is empty.", "EMPTY_QUESTION")
    return {"messages": [{"role": "user", "content": conversations.as_text(asked)}]}


def _loaded_system(system: Any) -> Any:
    """A system prompt's parts may be JSON text, and so may a system prompt that has none."""
    match value := loaded(system):
        case [{"type": "text"}, *_] | [] | {"parts": list()}:
            return value
    return system


def _prompt(request: dict[str, Any], leading_up: list[Turn]) -> Prompt:
    said = leading_up if any(turn["role"] == "user" for turn in leading_up) else request["messages"] + leading_up
    roles = [turn["role"] for turn in said]
    if roles[:1] == ["tool"] or (roles[:1] == ["assistant"] and "tool" in roles and "user" not in roles):
        raise turns.part_missing()
    if request["system"] and {"system", "developer"}.isdisjoint(roles):
        said = [{"role": "system", "content": request["system"]}, *said]
    prompt = conversations.read_prompt(request | {"system": None}, said)
    if not any(message["content"].strip() or {"tool_calls", "omitted"} & message.keys() for message in prompt.messages):
        raise conversations.hidden()
    return replace(prompt, response_format=prompt.response_format or request["response_format"])


def _answer_turns(output: Any, *, several_choices: bool = False) -> list[Turn]:
    value = loaded(output)
    if isinstance(value, list) and turns.are_turns(value) and not replies.message_in(value):
        said = turns.read([_with_calls_from_text(message) for message in value])[0]
        if said and all(turn["role"] == "assistant" for turn in said):
            # One message for each choice, or else for each of one answer's tool calls.
            if all(turn.get("callsfromtext") for turn in said):
                return [said[-1] | {"tool_calls": [call for turn in said for call in turn["tool_calls"]]}]
            if several_choices or all("finishreason" in turn for turn in said):
                return said[:1]
            if sum(bool(conversations.read_answer(turn).text.strip()) for turn in said) > 1:
                raise Invalid("The output is several messages, which may be choices or steps.", "SEVERAL_ANSWERS")
            return said
    return conversations.answer_turns("" if output is None else output)


def _with_calls_from_text(message: Any) -> Any:
    """Koog logs a turn's tool calls as the JSON text of its content."""
    match message:
        case {"role": "assistant" | "tool", "content": str(text)} if text.startswith('[{"'):
            calls = loaded(text)
            if parts.are_an_answer(calls) and all(call.get("type") == "function" for call in calls):
                return message | {"role": "assistant", "content": None, "tool_calls": calls, "callsfromtext": True}
    return message


def _finish_reason(turn: Turn) -> Any:
    reasons = [turn.get("finishreason"), turn.get("stopreason")]
    return next(filter(broken_answers.is_early_end, reasons), first_text(*reasons))


def _facts(request: dict[str, Any], output: Any, turn: Turn, logged: CallFacts) -> CallFacts:
    whole = replies.opened(streams.decoded(output))
    if streams.message_in(whole):
        reply = folded(streams.gathered(whole))
    else:
        whole = as_object(whole)
        reply = folded(langchain.as_message(whole) or whole) if replies.message_in(whole) else {}
    metadata = folded(turn.get("responsemetadata"))
    ollamas = {"input_tokens": reply.get("promptevalcount"), "output_tokens": reply.get("evalcount")}
    reported = first(reply, "usage", "usagemetadata") or turn.get("usagemetadata") or ollamas
    reported = as_object(reported).get("billed_units") or reported  # Cohere's.
    counted = usage.read(gemini.usage_metadata(reported) or reported, first(reply | metadata, "servicetier"))
    details = as_object(as_object(reported).get("input_token_details"))
    # LangSmith and LangChain count Anthropic's writes to the cache by how long they last.
    written = sum(count for name, count in details.items() if name.startswith("ephemeral") and usage.is_count(count))
    counted = replace(counted, cache_write_tokens=counted.cache_write_tokens or written)
    version = first_text(first(reply, "model", "modelversion"), first(metadata, "modelname", "model"))
    return replace(
        logged,
        id=first_text(metadata.get("id"), first(reply, "responseid", "id"), turn.get("id"), logged.id),
        model=first_text(request.get("model"), logged.model, version),
        model_version=version or logged.model_version,
        usage=logged.usage if counted.prompt_tokens is None else counted,
    )
