"""Made-up calls in the forms that providers give them."""

import gzip
import json


def request(question="Where is A1?", **fields):
    messages = [{"role": "system", "content": "Route it."}, {"role": "user", "content": question}]
    return {"model": "gpt-4o", "messages": messages} | fields


def reply(answer="shipping", finish="stop", **fields):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": answer}}
    usage = {"prompt_tokens": 100, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 64}}
    return {"object": "chat.completion", "model": "gpt-4o-2024-08-06", "choices": [choice], "usage": usage} | fields


def pair(question="Where is A1?", answer="shipping", **fields):
    return {"request": request(question), "response": reply(answer, **fields)}


def batch_request(custom_id, question):
    return {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": request(question)}


def batch_result(custom_id, answer):
    response = {"status_code": 200, "body": reply(answer, id=f"chatcmpl-{answer}")}
    return {"id": "batch_req_1", "custom_id": custom_id, "response": response, "error": None}


def write(path, *rows):
    """As JSON lines, gzipped if the name says so."""
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path
