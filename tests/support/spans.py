"""Made-up spans, in each convention."""

import json
from itertools import count

_numbers = count(1)
START = 1_800_000_000 * 10**9


def parts(role, text, **more):
    return {"role": role, "parts": [{"type": "text", "content": text}]} | more


def genai(question="Charged twice", answer="billing", system="Route it.", finish="stop", model="paid", reply_id=None):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.input.messages": json.dumps([parts("system", system), parts("user", question)]),
        "gen_ai.output.messages": json.dumps([parts("assistant", answer, finish_reason=finish)]),
    } | ({"gen_ai.response.id": reply_id} if reply_id else {})


def openllmetry(turns, answer="billing"):
    found = {"llm.request.type": "chat", "gen_ai.request.model": "paid"}
    for number, (role, text) in enumerate(turns):
        found |= {f"gen_ai.prompt.{number}.role": role, f"gen_ai.prompt.{number}.content": text}
    return found | {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": answer}


def openinference(turns, answer="billing"):
    found = {"openinference.span.kind": "LLM", "llm.model_name": "paid"}
    for side, said in (("input", turns), ("output", [("assistant", answer)])):
        for number, (role, text) in enumerate(said):
            place = f"llm.{side}_messages.{number}.message"
            found |= {f"{place}.role": role, f"{place}.content": text}
    return found


def vercel(turns, answer="billing"):
    said = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns]
    return {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.model.id": "paid",
        "ai.prompt.messages": json.dumps(said),
        "ai.response.text": answer,
        "ai.response.finishReason": "stop",
    }


def typed(attributes):
    def value(one):
        if isinstance(one, list):
            return {"arrayValue": {"values": list(map(value, one))}}
        return {"intValue": str(one)} if isinstance(one, int) else {"stringValue": one}

    return [{"key": name, "value": value(one)} for name, one in attributes.items()]


def span(attributes, parent=None, **more):
    return {
        "traceId": "ab" * 16,
        "spanId": f"{next(_numbers):016x}",
        "parentSpanId": parent["spanId"] if parent else "",
        "name": "a span",
        "startTimeUnixNano": str(START),
        "endTimeUnixNano": str(START + 250 * 10**6),
        "attributes": typed(attributes),
    } | more


def export(*spans, resource=None):
    group = {"resource": {"attributes": typed(resource or {})}, "scopeSpans": [{"spans": [*spans]}]}
    return {"resourceSpans": [group]}
