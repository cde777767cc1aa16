"""A stand-in for vLLM on loopback: its routes, fields and statuses, computed by transformers and PEFT."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import torch
from tokenizers import Tokenizer

from tests.support.threads import torch_threads
from tests.support.tiny_model import plain_model

MOST_LISTED = 1024
# vLLM ignores a field that it does not know. Here one is refused, so that nothing untested is sent.
_FIELDS = {"model", "prompt", "max_tokens", "temperature", "top_p", "top_k", "min_p", "repetition_penalty", "seed"}
_FIELDS |= {"presence_penalty", "frequency_penalty", "ignore_eos", "stop_token_ids", "priority", "cache_salt", "echo"}
_FIELDS |= {"stream", "logprobs", "return_token_ids", "allowed_token_ids", "logit_bias"}


class Refused(Exception):
    def __init__(self, status, message):
        self.status, self.body = status, {"error": {"message": message, "code": status}}


class StandIn:
    """Its attributes are vLLM's options. `before_token(request, number)` may wait, or raise `Refused` or `OSError`."""

    def __init__(self, base):
        self.name, self.source, self.context, self.key = base.id, base.path, 512, None
        self.max_rank, self.takes_adapters, self.adapters_work, self.raw_logprobs = 16, True, True, True
        self.mounts = {}  # A folder as vLLM sees it, and where it really is.
        self.before_token = lambda request, number: None
        self.requests, self.loads, self.adapters, self.running = [], [], {}, []
        self._base, self._model = base, plain_model(base)
        self.tokenizer = Tokenizer.from_file(f"{base.path}/tokenizer.json")
        self._computing, self._loading, self.connections = threading.Lock(), threading.Lock(), set()
        self._port = 0
        self.start()

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._server.vllm, self._port = self, self._server.server_port
        self.url = f"http://127.0.0.1:{self._port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        self.adapters = {}
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def models(self, _):
        cards = [{"id": name, "root": path, "max_model_len": None} for name, (path, _) in dict(self.adapters).items()]
        return {"data": [{"id": self.name, "root": self.source, "max_model_len": self.context}, *cards]}

    def load_lora_adapter(self, request):
        name, path = request["lora_name"], request["lora_path"]
        folder = self.mounts.get(str(Path(path).parent), Path(path).parent) / Path(path).name
        with self._loading:
            if name in self.adapters and not request.get("load_inplace"):
                raise Refused(400, f"{name} is in use")
            if not folder.exists():
                raise Refused(404, f"nothing for {name} at {path}")
            if json.loads((folder / "adapter_config.json").read_text())["r"] > self.max_rank:
                raise Refused(500, "the rank is above max_lora_rank")
            self.adapters[name] = path, plain_model(self._base, str(folder)) if self.adapters_work else self._model
            self.loads.append(name)
        return "loaded"

    def unload_lora_adapter(self, request):
        if self.adapters.pop(request["lora_name"], None) is None:
            raise Refused(404, "no such adapter")
        return "unloaded"

    def completions(self, request):
        self.requests.append(request)
        if request["model"] != self.name and request["model"] not in self.adapters:
            raise Refused(404, "no such model")
        if not (
            request.keys() <= _FIELDS
            and 0 < request["max_tokens"] <= self.context - len(request["prompt"])
            and max(request["prompt"]) < self._model.config.vocab_size
            and 0 < request.get("top_p", 1) <= 1
            and 0 < len(request.get("allowed_token_ids", [0])) <= MOST_LISTED
            and len(request.get("logit_bias", {})) <= MOST_LISTED
        ):
            raise Refused(400, f"cannot continue {self.tokenizer.decode(request['prompt'])}")
        if request.get("echo"):
            return {"choices": [{"text": self.tokenizer.decode(request["prompt"])}]}
        return self._chunks(request, self.adapters.get(request["model"], (None, self._model))[1])

    def _chunks(self, request, model):
        written, generator, finish = [], torch.Generator(), None
        generator.manual_seed(request.get("seed", generator.seed()))
        while not finish:
            self.before_token(request, len(written))
            with self._computing, torch_threads(1), torch.no_grad():
                plain = model(torch.tensor([request["prompt"] + written])).logits[0, -1]
                narrowed = _narrowed(plain, request, written)
            written.append(token := _drawn(narrowed, request, generator))
            logprob = float((plain if self.raw_logprobs else narrowed).log_softmax(0)[token])
            finish = "length" if len(written) == request["max_tokens"] else None
            finish = "stop" if token in request["stop_token_ids"] else finish
            choice = {"token_ids": [token], "logprobs": {"token_logprobs": [logprob]}, "finish_reason": finish}
            yield {"choices": [choice]}


def _narrowed(logits, request, written):
    counts = torch.bincount(torch.tensor(written, dtype=torch.long), minlength=len(logits))
    logits = logits - request["presence_penalty"] * (counts > 0) - request["frequency_penalty"] * counts
    for token, bias in request.get("logit_bias", {}).items():
        logits[int(token)] += bias
    if allowed := request.get("allowed_token_ids"):
        logits[~torch.isin(torch.arange(len(logits)), torch.tensor(allowed))] = -torch.inf
    return logits


def _drawn(logits, request, generator):
    if not request["temperature"]:
        return int(logits.argmax())
    best, tokens = logits.topk(request["top_k"] or len(logits))
    chances = (best / request["temperature"]).softmax(0)
    chances[chances.cumsum(0) - chances >= request["top_p"]] = 0
    return int(tokens[torch.multinomial(chances, 1, generator=generator)])


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        self.server.vllm.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.vllm.connections.discard(self.connection)

    def do_POST(self):
        vllm, route = self.server.vllm, self.path.removeprefix("/v1/")
        request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        routes = ["models", "completions", *["load_lora_adapter", "unload_lora_adapter"] * vllm.takes_adapters]
        if vllm.key and self.headers.get("Authorization") != f"Bearer {vllm.key}":
            return self._send(401, {"error": "no key"})
        if route not in routes:
            return self._send(404, {"detail": "no route"})
        try:
            reply = getattr(vllm, route)(request)
        except Refused as refused:
            return self._send(refused.status, refused.body)
        return self._send(200, reply) if isinstance(reply, str | dict) else self._stream(reply)

    do_GET = do_POST

    def _send(self, status, reply):
        body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, chunks):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.server.vllm.running.append(chunks)
        try:
            for chunk in chunks:
                self._event(json.dumps(chunk))
        except Refused as refused:
            self._event(json.dumps(refused.body))
        finally:
            self.server.vllm.running.remove(chunks)
        self._event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def _event(self, data):
        self.wfile.write(f"{len(data) + 8:x}\r\ndata: {data}\n\n\r\n".encode())

    def log_message(self, *_):
        pass
