"""Why apprise failed. It only logs that, and both it and urllib3 log URLs, which hold secrets.

So while wakeful calls apprise, what they log in that thread comes here and reaches no handler. What they log for
the rest of the program is left alone.
"""

import base64
import logging
import re
import smtplib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from urllib.parse import unquote, unquote_plus

from attrs import Factory, define

from ...kernel.errors import AgentFailed, WakefulError
from ..http.retry_after import seconds_asked
from .refusals import refusal

_LIBRARIES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")
_ANSWER = "Response Details:"
_STATUS = re.compile(r"error=([1-5][0-9]{2})")
_RETRY_AFTER = re.compile(r'"retry_after": ?([0-9.]+)')  # in the answers of Telegram and Discord
_SMTP_TOO_LARGE = 552


class Secrets:
    """Every part of a URL but its scheme and its options' names: services keep a token in any of the others."""

    def __init__(self, url: str) -> None:
        rest = re.sub(r"[?&][^=&]*=", "?", url.split("://", 1)[-1])
        login = unquote(rest.partition("@")[0])
        parts = {*re.split(r"[/:@?&,#\s]+", rest), login.partition(":")[2]}
        parts |= {decode(part) for part in parts for decode in (unquote, unquote_plus)}
        parts.add(base64.b64encode(login.encode(errors="replace")).decode())
        # A short part is hidden only as a whole word, or "me" would be cut out of "message".
        patterns = [
            re.escape(part) if len(part) >= 8 else rf"(?<![^\W_]){re.escape(part)}(?![^\W_])"
            for part in sorted(filter(None, parts), key=len, reverse=True)
        ]
        self._pattern = re.compile("|".join([r"\w+://\S+", *patterns]), re.IGNORECASE)

    def hidden_in(self, text: str) -> str:
        return " ".join(self._pattern.sub("***", text).split())[:400]


@define(repr=False)
class Overheard:
    warnings: list[str] = Factory(list)
    answer: str = ""  # the body of the service's refusal
    error: BaseException | None = None  # the last that apprise caught

    def note(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            self.warnings.append(message)
        elif message.startswith(_ANSWER):
            self.answer = re.sub(r"^b['\"]|['\"]$", "", message.removeprefix(_ANSWER).strip())
        elif "Exception" in message:  # logged from the `except` clause that caught it
            self.error = sys.exception() or self.error

    def failure(self, service: str, secrets: Secrets) -> WakefulError:
        """The error to raise for a send that failed."""
        if self.error is not None:
            status, cause = _explained(self.error)
            return refusal(status, f"{service}: {secrets.hidden_in(cause)}")
        warning = self.warnings[-1] if self.warnings else "apprise gave no reason"
        reason = f"{service}: {secrets.hidden_in(f'{warning} {self.answer}')}"
        if (found := _STATUS.search(warning)) is None:
            return AgentFailed(reason)
        asked = _RETRY_AFTER.search(self.answer)
        return refusal(int(found[1]), reason, (asked and seconds_asked(asked[1])) or 0)


def _explained(error: BaseException) -> tuple[int, str]:
    """The HTTP status that means the same, and the cause in words."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        error = smtplib.SMTPResponseException(*next(iter(error.recipients.values())))
    if isinstance(error, smtplib.SMTPResponseException):
        said = error.smtp_error
        words = said.decode(errors="replace") if isinstance(said, bytes) else said
        about_message = isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500
        status = 503 if not about_message else 413 if error.smtp_code == _SMTP_TOO_LARGE else 400
        return status, f"the server answered {error.smtp_code} {words}"
    first = error  # the errors that wrap it quote the URL
    while (earlier := first.__cause__ or first.__context__) is not None:
        first = earlier
    cause = getattr(first, "strerror", None) or str(first) or type(first).__name__
    if not isinstance(error, OSError):
        return 500, f"{type(first).__name__}: {cause}"
    if type(error).__name__ == "ReadTimeout":  # it was reached, so the trouble may be this one message
        return 500, f"it gave no answer ({cause})"
    return 503, f"it cannot be reached ({cause})"


_listener: ContextVar[Overheard | None] = ContextVar("listener", default=None)


@contextmanager
def overhearing() -> Iterator[Overheard]:
    for name in list(logging.root.manager.loggerDict):  # each time, since apprise imports its plugins late
        if name.partition(".")[0] in _LIBRARIES:
            _tap(logging.getLogger(name))
    token = _listener.set(heard := Overheard())
    try:
        yield heard
    finally:
        _listener.reset(token)


@cache
def _tap(logger: logging.Logger) -> None:
    """A filter would not do: it sees nothing below the logger's level, which is the host's to set."""
    is_enabled, handle = logger.isEnabledFor, logger.handle

    def is_enabled_or_overheard(level: int) -> bool:
        return is_enabled(level) if _listener.get() is None else level >= logging.DEBUG

    def handle_or_note(record: logging.LogRecord) -> None:
        if (heard := _listener.get()) is None:
            handle(record)
        elif logger.name == "apprise":
            heard.note(record)

    vars(logger).update(isEnabledFor=is_enabled_or_overheard, handle=handle_or_note)
