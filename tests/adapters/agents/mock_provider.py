"""A provider on loopback that speaks OpenAI Responses and chat completions, Anthropic Messages and Gemini.

Each request gets the next answer in `script`, or else what `respond(request)` returns. An answer is a `Reply`,
a `Failure`, a `Drop`, a `Hang`, or text, which stands for `Reply(text)`.
"""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import ThreadingHTTPServer

from tests.adapters.agents.mock_answers import Drop, Failure, Hang, Reply
from tests.coding import mocks
from tests.coding.mock_apis import APIS, STREAMS


@dataclass
class Request:
    api: str  # "responses", "chat", "anthropic" or "gemini"
    body: dict
    answer: object = None

    @property
    def model(self):
        return self.body["model"]

    @property
    def items(self):
        """The conversation, in the API's own form."""
        return self.body[{"responses": "input", "gemini": "contents"}.get(self.api, "messages")]

    @property
    def said(self):
        """The conversation as (role, text). A role is user, assistant, call or result."""
        return [each for item in self.items for each in _read(item)]

    @property
    def tools(self):
        return [name for _, name in mocks.list_tools(self.body)]


def _read(item):
    role, kind = item.get("role"), str(item.get("type"))
    if role == "tool" or kind == "function_call_output":
        yield "result", str(item.get("content") or item.get("output"))
    elif kind == "function_call":
        yield "call", item["name"]
    elif role in ("user", "assistant", "model"):
        parts = item.get("content") or item.get("parts") or []
        for part in [{"text": parts}] if isinstance(parts, str) else parts:
            if part.get("type") == "tool_result" or "functionResponse" in part:
                yield "result", str(part.get("content") or part.get("functionResponse"))
            elif part.get("type") == "tool_use" or "functionCall" in part:
                yield "call", part.get("functionCall", part)["name"]
            elif part.get("text"):
                yield "user" if role == "user" else "assistant", part["text"]
        for call in item.get("tool_calls") or []:
            yield "call", call["function"]["name"]


class MockProvider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.respond = lambda request: Reply()
        self.requests = []
        self.lock = threading.Lock()  # `respond` sees one request at a time
        self.stopping = threading.Event()

    @property
    def paid(self):
        return [each for each in self.requests if isinstance(each.answer, Reply)]

    @property
    def usd(self):
        """What all that it has served would cost at list prices."""
        return sum(each.answer.usd(each.model) for each in self.paid)

    def answer(self, request):
        with self.lock:
            answer = self.script.pop(0) if self.script else self.respond(request)
            request.answer = Reply(answer) if isinstance(answer, str) else answer
            self.requests.append(request)
        return request.answer


@contextmanager
def providing():
    with MockProvider() as provider:
        threading.Thread(target=provider.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield provider
        finally:
            provider.stopping.set()
            provider.shutdown()


class Handler(mocks.Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        api = next(make.__name__ for end, make in APIS.items() if path.endswith(end))
        if api == "gemini":
            body |= {"model": path.split("/")[-1].split(":")[0], "stream": "stream" in path}
        match answer := self.server.answer(Request(api, body)):
            case Reply():
                whole = answer.whole(api, body["model"])
                self.send(200, {}, STREAMS[api](whole) if body.get("stream") else whole)
            case Failure(in_stream=True) if body.get("stream"):
                error = answer.whole(api)
                begun = STREAMS[api](Reply().whole(api, body["model"]))[: api in ("anthropic", "responses")]
                if api == "responses":
                    response = begun[0]["response"] | error | {"status": "failed"}
                    error = {"type": "response.failed", "response": response, "sequence_number": 1}
                self.send(200, {}, [*begun, error])
            case Failure():
                self.send(answer.status, answer.headers(api), answer.whole(api))
            case Hang():
                self.server.stopping.wait()
            case _:
                assert isinstance(answer, Drop), answer
