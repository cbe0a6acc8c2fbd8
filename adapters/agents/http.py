"""An agent behind a URL: one signed POST for each wake."""

from typing import Any

from ...kernel.checks import label
from ...kernel.errors import AgentFailed, InvalidInput
from ...kernel.model.budget import NANOS
from ...kernel.model.wake import Result, RetryLater, Wake
from ..display.views import view
from ..http.signing import DEFAULT_RETRY, MAX_RESPONSE, Endpoint, Response
from .answers import book, cost_of, count_of, json_value, result_of, text_of
from .outages import REFUSALS
from .pricing import Usage
from .steps import log_step

_SENT = (
    *("key", "series_id", "name", "due_at", "tz", "attempt", "prompt", "text"),
    *("session", "target", "parent_session", "owner", "mission", "metadata"),
    *("agent", "model", "cwd", "allow", "signals", "backfill"),
)
_ANSWERED = {"reply", "outcome", "usd", "tokens", "session"}


class HttpAgent:
    """POSTs each wake to `url`, with its key as `Idempotency-Key`. See docs/commands.md.

    Say `idempotent` if the endpoint ignores a key that it has seen: a crashed run is then sent again.
    """

    def __init__(self, url: str, *, secret: str | bytes, idempotent: bool = False) -> None:
        self._endpoint = Endpoint(url, secret)
        self.idempotent = idempotent

    def __repr__(self) -> str:
        return f"<HttpAgent at {self._endpoint.name}>"

    async def __call__(self, wake: Wake) -> str | Result | None:
        endpoint = self._endpoint
        wake.log(f"POST to {endpoint.name}")
        response = await endpoint.post(wake.key, {name: view(getattr(wake, name)) for name in _SENT})
        wake.log(f"It answered with status {response.status}")
        fields = _fields(response)
        cost, tokens = cost_of(fields.get("usd"), "usd"), count_of(fields.get("tokens"), "tokens")
        if response.busy and not (cost or tokens):
            raise RetryLater(response.retry_after(DEFAULT_RETRY), endpoint.refusal(response))
        if cost is not None or tokens is not None:
            log_step(wake, Usage(None, tokens or 0), None if cost is None else cost / NANOS)
            await book(wake, cost, tokens)  # the last await, so a reply that reaches a ceiling is kept
        if not response.ok:
            raise AgentFailed(
                endpoint.refusal(response), spent_nothing=response.status in REFUSALS and not (cost or tokens)
            )
        if response.cut:
            raise AgentFailed(f"{endpoint.name} answered with over {MAX_RESPONSE >> 20} MiB. Send less.")
        reply = text_of(fields.get("reply"))
        if response.status == 202 and fields.get("session") is not None:
            return Result.detached(_session(fields["session"]), reply)
        if "reply" not in fields and not (fields and fields.keys() <= _ANSWERED):
            reply = response.text.strip() or None  # text, or JSON of the endpoint's own
        return reply if fields.get("outcome") is None else result_of(fields["outcome"], reply)


def _fields(response: Response) -> dict[str, Any]:
    """Only a body that is declared as JSON is read as fields. Plain text may be a model's own words."""
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    body = json_value(response.text) if media_type.endswith(("/json", "+json")) else None
    return body if isinstance(body, dict) else {}


def _session(value: object) -> str:
    try:
        return label("session", text_of(value)) or ""
    except InvalidInput as error:
        raise AgentFailed(f"its 202 answer names no usable session: {error}") from None
