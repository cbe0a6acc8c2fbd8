"""Tells a provider's rate limit or outage from an error that waiting will not mend, and which of those are free."""

from ...kernel.model.wake import RetryLater
from ...kernel.time.units import DAY, SECOND
from ..http.retry_after import seconds_asked

DEFAULT_WAIT = 60.0
REFUSALS = (
    400,
    401,
    402,
    403,
    404,
    405,
    413,
    415,
    422,
)  # HTTP statuses of a request on which no work was done

# By name, so that no provider's package has to be imported. Most of them share these names.
_PASSING = frozenset(
    {
        "APIConnectionError",
        "ConnectError",
        "ConnectionRefusedError",
        "ModelConnectionError",
        "ModelRateLimitError",
        "ModelServerError",
        "ModelUnavailableError",
    }
)
# A call that timed out may have been billed, and an empty account does not fill by itself.
_LASTING = frozenset({"APITimeoutError", "ModelQuotaExceededError", "ModelTimeoutError"})
_STATUSES = (429, 500, 502, 503, 529)
_MOST_CAUSES = 10


def retry_for(error: BaseException) -> RetryLater | None:
    if isinstance(error, BaseExceptionGroup):  # every fallback model failed
        retries = [retry for each in error.exceptions if (retry := retry_for(each))]
        return min(retries, key=lambda r: r.after) if len(retries) == len(error.exceptions) else None
    chain = _causes(error)
    names = {kind.__name__ for each in chain for kind in type(each).__mro__}
    if names & _LASTING or any(map(_out_of_quota, chain)):
        return None
    if not names & _PASSING and not any(getattr(each, "status_code", None) in _STATUSES for each in chain):
        return None
    wait = next(filter(None, map(_asked_wait, chain)), DEFAULT_WAIT)
    return RetryLater(wait, f"the model's provider is not available: {type(error).__name__}: {error}")


def was_refused(error: BaseException) -> bool:
    """Whether the provider turned the call down, and so did not bill it."""
    if isinstance(error, BaseExceptionGroup):
        return all(was_refused(each) or retry_for(each) for each in error.exceptions)
    return any(
        getattr(each, "status_code", None) in REFUSALS or _out_of_quota(each) for each in _causes(error)
    )


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while chain[-1].__cause__ is not None and len(chain) < _MOST_CAUSES:
        chain.append(chain[-1].__cause__)
    return chain


def _out_of_quota(error: BaseException) -> bool:
    return getattr(error, "code", None) == "insufficient_quota"


def _asked_wait(error: BaseException) -> float | None:
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    wait = seconds_asked(str(getattr(error, "retry_after", None) or headers.get("retry-after")))
    return min(max(wait, 1), DAY / SECOND) if wait else None
