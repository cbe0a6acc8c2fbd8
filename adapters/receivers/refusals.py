"""What an HTTP status says of a send: that the receiver is down, that the entry is at fault, or neither."""

from ...kernel.errors import AgentFailed, Undeliverable, WakefulError
from ...kernel.model.wake import RetryLater

_DOWN = (*range(300, 400), 401, 402, 404, 405, 407, 410, 429, 502, 503)  # no other entry would fare better
_NEVER = (413,)


def refusal(status: int, reason: str, retry_after: float = 0) -> WakefulError:
    """Without a `retry_after`, the scheduler's own back-off decides."""
    if status in _DOWN:
        return RetryLater(retry_after, reason)
    return Undeliverable(reason) if status in _NEVER else AgentFailed(reason)
