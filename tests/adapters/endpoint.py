"""A real HTTP server on loopback that gives prepared answers."""

import base64
import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a key that is for the tests only").decode()
HANG, DROP = "hang", "drop"


def answer(status=200, body="", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if isinstance(body, dict):
        body, headers = json.dumps(body), {"content-type": "application/json"} | headers
    return status, body.encode() if isinstance(body, str) else body, headers


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server = self.server
        server.requests.append(self)
        prepared = server.answers.pop(0) if len(server.answers) > 1 else server.answers[0]
        if prepared == HANG:
            self.rfile.read(1)  # until the client hangs up
            server.hung_up.set()
        elif prepared != DROP:
            status, body, headers = prepared
            with suppress(OSError):
                self.send_response(status)
                for name, value in (headers | {"content-length": len(body)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

    do_GET = do_POST

    def verified(self, secret=SECRET):
        return Webhook(secret).verify(self.body, dict(self.headers))

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(*answers):
    """The last answer is repeated."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.requests, server.hung_up = list(answers), [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def refusing():
    """The URL of a port that is ours, and does not listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/hook"
