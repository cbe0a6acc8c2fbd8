"""What a test has the mock provider answer, how each API words it, and what it costs at list prices."""

from dataclasses import dataclass, field

from tests.coding import mock_apis
from tests.coding.mock_apis import new_id

# Dollars for a million tokens of: input, cache read, 5-minute cache write, 1-hour cache write, output.
LIST_PRICES = {
    ("gpt-4o", None): (2.5, 1.25, 0, 0, 10),
    ("gpt-4o", "priority"): (4.25, 2.125, 0, 0, 17),
    ("gpt-4o-mini", None): (0.15, 0.075, 0, 0, 0.6),
    ("gpt-5", None): (1.25, 0.125, 0, 0, 10),
    ("gpt-5", "flex"): (0.625, 0.0625, 0, 0, 5),
    ("gpt-5", "priority"): (2.5, 0.25, 0, 0, 20),
    ("claude-sonnet-4-6", None): (3, 0.3, 3.75, 6, 15),
    ("claude-haiku-4-5", None): (1, 0.1, 1.25, 2, 5),
    ("gemini-3.5-flash-lite", None): (0.3, 0.03, 0, 0, 2.5),
}
SEARCH_PRICES = {"gpt": 0.01, "claude": 0.01, "gemini": 0.014}  # dollars for one
# A provider answers in the name of the snapshot that an alias stands for.
SNAPSHOTS = {
    "gpt-4o": "gpt-4o-2024-08-06",
    "gpt-4o-mini": "gpt-4o-mini-2024-07-18",
    "gpt-5": "gpt-5-2025-08-07",
    "claude-haiku-4-5": "claude-haiku-4-5-20251001",
}


@dataclass
class Reply:
    text: str = "Done."
    call: str | None = None  # a tool to call in place of the text
    arguments: dict = field(default_factory=dict)
    thinking: bool = False  # adds a reasoning item (`rs_...`), a signed thinking block or a thought signature
    stop: str | None = None  # "refusal", "length" or, from Anthropic, "pause"
    input: int = 1000  # tokens that no cache had a part in
    output: int = 100
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    searches: int = 0
    tier: str | None = None
    model: str | None = None  # the model that serves it, if the request named a deployment

    @property
    def whole_input(self):
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h

    def usd(self, asked):
        model = self.model or asked
        counts = (self.input, self.cache_read, self.cache_write, self.cache_write_1h, self.output)
        tokens = sum(
            count * price for count, price in zip(counts, LIST_PRICES[model, self.tier], strict=True)
        )
        return tokens / 1e6 + self.searches * SEARCH_PRICES[model.partition("-")[0]]

    def whole(self, api, asked):
        """The body of the answer, not streamed."""
        model = self.model or asked
        body = {"model": SNAPSHOTS.get(model, model), "stream": False}
        call = self.call and (None, self.call, self.arguments)
        answer = getattr(mock_apis, api)(body, self.text, call, self.whole_input, self.output)
        getattr(self, f"_add_to_{api}")(answer)
        return answer

    def _add_to_anthropic(self, answer):
        blocks = (
            [{"type": "thinking", "thinking": "Hm.", "signature": new_id("sig")}] if self.thinking else []
        )
        for _ in range(self.searches):
            use = {"type": "server_tool_use", "id": new_id("srvtoolu_"), "name": "web_search"}
            blocks.append(use | {"input": {"query": "news"}})
            blocks.append({"type": "web_search_tool_result", "tool_use_id": use["id"], "content": []})
        answer["content"] = blocks + (answer["content"] if self.text or self.call else [])
        stops = {"refusal": "refusal", "length": "max_tokens", "pause": "pause_turn"}
        answer["stop_reason"] = stops.get(self.stop, answer["stop_reason"])
        answer["usage"] |= {
            "input_tokens": self.input,
            "cache_read_input_tokens": self.cache_read,
            "cache_creation_input_tokens": self.cache_write + self.cache_write_1h,
            "cache_creation": {
                "ephemeral_5m_input_tokens": self.cache_write,
                "ephemeral_1h_input_tokens": self.cache_write_1h,
            },
            "server_tool_use": {"web_search_requests": self.searches, "web_fetch_requests": 0},
            "service_tier": self.tier or "standard",
        }

    def _add_to_responses(self, answer):
        items = [{"type": "reasoning", "id": new_id("rs_"), "summary": []}] if self.thinking else []
        search = {
            "type": "web_search_call",
            "status": "completed",
            "action": {"type": "search", "query": "news"},
        }
        items += [search | {"id": new_id("ws_")} for _ in range(self.searches)]
        if self.stop == "refusal":
            answer["output"][0]["content"] = [{"type": "refusal", "refusal": self.text}]
        elif self.stop == "length":
            answer |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        answer["output"] = items + (answer["output"] if self.text or self.call else [])
        answer["usage"]["input_tokens_details"]["cached_tokens"] = self.cache_read
        answer["service_tier"] = self.tier or "default"

    def _add_to_chat(self, answer):
        [choice] = answer["choices"]
        if self.stop == "refusal":
            choice["message"] |= {"content": None, "refusal": self.text}
        elif self.stop == "length":
            choice["finish_reason"] = "length"
        answer["usage"]["prompt_tokens_details"] = {"cached_tokens": self.cache_read}
        answer["service_tier"] = self.tier or "default"

    def _add_to_gemini(self, answer):
        [candidate] = answer["candidates"]
        if self.thinking:
            candidate["content"]["parts"][0]["thoughtSignature"] = "c2lnbmVk"
        if self.stop == "refusal" or not (self.text or self.call):
            candidate["content"]["parts"] = []
        candidate["finishReason"] = {"refusal": "SAFETY", "length": "MAX_TOKENS"}.get(self.stop, "STOP")
        if self.searches:
            candidate["groundingMetadata"] = {"webSearchQueries": [f"news {n}" for n in range(self.searches)]}
        answer["usageMetadata"]["cachedContentTokenCount"] = self.cache_read


@dataclass
class Failure:
    """An error, which costs nothing. With only a status, it is worded as that provider words it."""

    status: int
    message: str | None = None
    code: str | None = None  # OpenAI's `code`, Anthropic's `type` or Gemini's `status`
    retry_after: float | None = None
    details: list | None = None  # Gemini's
    in_stream: bool = False  # a stream begins with status 200, and its next event is this error

    def whole(self, api):
        usual = str(self.status) if self.status in (401, 429) else "503"
        body = mock_apis.error(api, usual)[2]
        error = body["error"]
        if api == "gemini":
            names = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 500: "INTERNAL", 504: "DEADLINE_EXCEEDED"}
            name = self.code or names.get(self.status, error["status"])
            error |= {"code": self.status, "status": name, "details": self.details or []}
            if self.retry_after is not None:
                kind = "type.googleapis.com/google.rpc.RetryInfo"
                error["details"] = [*error["details"], {"@type": kind, "retryDelay": f"{self.retry_after}s"}]
        elif api == "anthropic":
            names = {
                400: "invalid_request_error",
                404: "not_found_error",
                500: "api_error",
                504: "timeout_error",
            }
            error["type"] = self.code or names.get(self.status, error["type"])
        elif self.status in (400, 404):
            error |= {"type": "invalid_request_error", "code": self.code}
        else:
            error["code"] = self.code or error["code"]
        error["message"] = self.message or error["message"]
        return body

    def headers(self, api):
        return {} if self.retry_after is None or api == "gemini" else {"retry-after": self.retry_after}


class Drop:
    """The request is read, and the connection is closed with no answer."""


class Hang:
    """The request is read, and there is no answer until the server stops."""
