"""What a provider's error means: whether waiting mends it, and whether the call may have been billed.

The frameworks wrap the errors of the providers' SDKs, each in its own way, so the whole chain of causes is read.
Classes are known by name, so that no provider's package has to be imported.
"""

import re
from collections.abc import Collection, Iterator
from enum import Enum, auto

from attrs import frozen

from ...kernel.errors import AgentFailed, WakefulError
from ...kernel.model.wake import RetryLater
from ...kernel.time.units import DAY, SECOND
from ..http.retry_after import seconds_asked

DEFAULT_WAIT = 60.0
REFUSALS = (400, 401, 402, 403, 404, 405, 413, 415, 422)  # HTTP statuses of a request that was not worked on

_MOST_CAUSES = 10


class Kind(Enum):
    BUSY = auto()  # a rate limit, an outage or no connection: the call was free, and waiting mends it
    REFUSED = auto()  # a wrong key or request, or an empty account: it was free, and waiting does not
    TOO_LONG = auto()  # refused, since the conversation does not fit the model
    BAD_HISTORY = auto()  # refused for something that an earlier turn left in the conversation
    UNANSWERED = auto()  # the provider had the request and may bill it, so it is not sent again
    DECLINED = auto()  # the model answered with a refusal
    CUT_OFF = auto()  # the model used up its output tokens before it had answered
    OTHER = auto()  # not a provider's error


@frozen
class Cause:
    kind: Kind
    wait: float | None = None  # seconds, if the provider said how long
    midway: bool = False  # the provider may have begun the work, so tools that it hosts may have run

    @property
    def free(self) -> bool:
        return self.kind in (Kind.BUSY, Kind.REFUSED, Kind.TOO_LONG, Kind.BAD_HISTORY)


@frozen
class _Sign:
    """An error has this sign if it has one of the statuses, one of the classes and the words, of those given."""

    kind: Kind
    statuses: Collection[int] = ()
    classes: str = ""  # names, with spaces between
    words: str = ""  # a pattern, sought in the error's message and body
    midway: bool = False


DECLINED = "the model refused to answer"
CUT_OFF = "the model reached its limit of output tokens before it had answered. Raise that limit."

_FROM_PROVIDER = "APIError ModelAPIError ModelError ModelBehaviorError"

# The first sign that an error has decides.
_SIGNS = (
    _Sign(Kind.DECLINED, classes="ContentFilterError ModelRefusalError ContentFilterFinishReasonError"),
    _Sign(Kind.CUT_OFF, classes="OutputTokenLimitExceeded LengthFinishReasonError"),
    _Sign(Kind.CUT_OFF, classes="ModelBehaviorError", words="max_output_tokens|finish_reason='length'"),
    # An empty account and a used-up day come with status 429, like a rate limit.
    _Sign(
        Kind.REFUSED,
        words="insufficient_quota|credit_balance_exhausted|billing_(hard_limit_reached|not_active|error)"
        r"|(spend|usage)_limit_(exceeded|reached)|spending cap|[a-z]PerDay",
    ),
    _Sign(Kind.REFUSED, classes="ModelQuotaExceededError ServiceQuotaExceededException"),
    _Sign(Kind.TOO_LONG, classes="ContextOverflowError ModelContextWindowExceededError"),
    _Sign(Kind.TOO_LONG, [413]),
    _Sign(Kind.TOO_LONG, [429], words="request too large"),  # more tokens than a whole minute allows
    _Sign(Kind.TOO_LONG, words="context_length_exceeded"),
    _Sign(
        Kind.TOO_LONG,
        REFUSALS,
        words="context (length|window|limit|size)|(prompt|input) is too long|number of tokens allowed"
        "|reduce the length of the messages",
    ),
    _Sign(
        Kind.BAD_HISTORY,
        REFUSALS,
        words=r"\b(rs|msg|fc|ws)_\w+\W+ (not found|of type)|encrypted.content|previous.response"
        r"|thinking\W* blocks?|signature\W+ in|thought.?signature|tool_use\W+ ids|tool_use_id|tool_call_id"
        r"|no tool (output|call) found|function (call|response) (turn|parts)|roles must alternate"
        r"|\b(messages|input|contents)(\.\d|\[\d)",
    ),
    _Sign(Kind.REFUSED, REFUSALS),
    _Sign(Kind.BUSY, [429, 503, 529]),
    _Sign(Kind.BUSY, [500, 502], midway=True),
    # The request was never sent.
    _Sign(
        Kind.BUSY,
        classes="ConnectError ConnectTimeout PoolTimeout ConnectionRefusedError ClientConnectorError "
        "EndpointConnectionError ConnectTimeoutError",
    ),
    _Sign(Kind.UNANSWERED, [408, 499, 504, 520, 524]),
    _Sign(
        Kind.UNANSWERED,
        classes="APIConnectionError ModelConnectionError ModelTimeoutError ModelRequestTimeout TransportError "
        "IncompleteStreamError StreamChunkTimeoutError ServerConnectionError ReadTimeoutError",
    ),
    # An error in a stream follows status 200.
    _Sign(Kind.UNANSWERED, classes=_FROM_PROVIDER, words=r"\btimeout_error\b"),
    _Sign(Kind.BUSY, classes="ModelRateLimitError ModelUnavailableError ModelServerError", midway=True),
    _Sign(Kind.BUSY, classes=_FROM_PROVIDER, words=r"\b(server|api)_error\b", midway=True),
    _Sign(Kind.BUSY, words=r"\b(overloaded_error|rate_limit_error|rate_limit_exceeded)\b", midway=True),
)


def cause_of(error: BaseException) -> Cause:
    if isinstance(error, BaseExceptionGroup):  # every fallback model failed
        causes = [cause_of(each) for each in error.exceptions]
        return min(causes, key=lambda cause: (cause.free, cause.kind is Kind.REFUSED, cause.wait or 0))
    chain = list(_chain(error))
    statuses = {_status(each) for each in chain}
    classes = {kind.__name__ for each in chain for kind in type(each).__mro__}
    text = " ".join(f"{each} {getattr(each, 'body', '')}" for each in chain)
    for sign in _SIGNS:
        if (
            (not sign.statuses or statuses.intersection(sign.statuses))
            and (not sign.classes or classes.intersection(sign.classes.split()))
            and re.search(sign.words, text, re.IGNORECASE)
        ):
            return Cause(sign.kind, _asked_wait(chain, text), sign.midway)
    return Cause(Kind.OTHER)


def rejects_history(error: BaseException) -> bool:
    """Whether the same prompt may be accepted after a plainer or shorter history."""
    return cause_of(error).kind in (Kind.TOO_LONG, Kind.BAD_HISTORY)


def failure_for(error: Exception, *, started: bool) -> WakefulError | None:
    """What a run that met this error ends with. None if the error is not a provider's."""
    cause, said = cause_of(error), f"{type(error).__name__}: {error}"
    match cause.kind:
        case _ if isinstance(error, WakefulError):
            return None
        case Kind.BUSY if not started:
            return RetryLater(cause.wait or DEFAULT_WAIT, f"the model's provider is not available: {said}")
        case Kind.DECLINED:
            return AgentFailed(f"{DECLINED}: {error}")
        case Kind.CUT_OFF:
            return AgentFailed(CUT_OFF)
    return AgentFailed(said, spent_nothing=True) if cause.free and not started else None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_MOST_CAUSES):
        if error is not None:
            yield error
            error = error.__cause__


def _status(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:  # google-genai calls it `code`
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def _asked_wait(chain: list[BaseException], text: str) -> float | None:
    asked = re.findall(r"retryDelay\W+([\d.]+)s", text)  # Gemini says it in the body
    for error in chain:
        headers = getattr(getattr(error, "response", error), "headers", None) or {}
        asked += [headers.get("retry-after"), getattr(error, "retry_after", None)]
    wait = next(filter(None, (seconds_asked(str(each)) for each in asked)), None)
    return wait and min(max(wait, 1), DAY / SECOND)
