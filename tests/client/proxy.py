"""Stands between a client and the test's server, notes every request, and fails on demand."""

import http.client
import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FlakyProxy(ThreadingHTTPServer):
    """Each request takes the next of `faults`:

    None passes it on; a status refuses it unseen; "lose" passes it on and hangs up; "cut" sends half of the reply;
    "gateway" passes it on and answers 504, as a proxy that has run out of patience; a dict is sent as a 503's body.
    """

    def __init__(self, server_url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind, self.url = server_url.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        self.faults, self.requests, self.retry_after = [], [], None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append((self.command, self.path, json.loads(body or "{}")))
        fault = proxy.faults.pop(0) if proxy.faults else None
        if isinstance(fault, int | dict):
            after = [("Retry-After", proxy.retry_after)] if proxy.retry_after else []
            status, said = (fault, "<h1>No</h1>") if isinstance(fault, int) else (503, json.dumps(fault))
            return self.answer(status, after, said.encode())
        with closing(http.client.HTTPConnection(proxy.behind, timeout=60)) as behind:
            behind.request(self.command, self.path, body, dict(self.headers))
            reply = behind.getresponse()
            said, headers = reply.read(), [one for one in reply.getheaders() if one[0].startswith("x-loop")]
        if fault == "gateway":
            return self.answer(504, [], b"<h1>Too slow</h1>")
        return None if fault == "lose" else self.answer(reply.status, headers, said, cut=fault == "cut")

    def answer(self, status, headers, body, cut=False):
        self.send_response(status)
        for header in [*headers, ("Content-Length", len(body))]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass

    do_GET = do_POST = do_PUT = do_DELETE = relay
