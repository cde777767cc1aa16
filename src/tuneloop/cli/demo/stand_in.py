"""A stand-in for the paid model's provider, on loopback. It replays made-up answers."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tuneloop.base import clock
from tuneloop.base.ids import new_id
from tuneloop.base.settings import Upstream
from tuneloop.cli.demo.made_up_log import PAID_MODEL, MadeUpCall

_UNKNOWN = {"error": {"message": "The demo's stand-in provider has no answer to this call.", "code": "not_recorded"}}


@contextmanager
def serving(calls: Sequence[MadeUpCall]) -> Iterator[Upstream]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            known = next((call for call in calls if call.request == request), None)
            body = json.dumps(known.reply(new_id("chatcmpl"), clock.now()) if known else _UNKNOWN).encode()
            self.send_response(200 if known else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        try:
            address = f"http://127.0.0.1:{provider.server_port}/v1"
            yield Upstream.model_validate({"name": "stand-in", "base_url": address, "models": [PAID_MODEL]})
        finally:
            provider.shutdown()
