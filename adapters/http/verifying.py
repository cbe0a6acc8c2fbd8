"""Reading a request that is signed as Standard Webhooks specifies, or as GitHub signs."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from attrs import frozen

from ...kernel import codec
from ...kernel.checks import nesting
from ...kernel.errors import InvalidInput
from .signing import key_of, standard_signature

TOLERANCE = 300  # seconds between a signed timestamp and this clock


@frozen
class Message:
    id: str  # made of signed parts alone, so that a replay cannot be given another
    payload: Any
    is_ping: bool = False  # the sender is only testing the address


def verified(
    headers: Mapping[str, str], body: bytes, secret: str, *, sender: str, now: float
) -> Message | None:
    """None unless `secret` signed it. Raises `InvalidInput` if it did, and the request is stale or unreadable.

    `headers` have lower-case names. `sender` keeps the ids that this one chooses apart from those of others.
    """
    if _has_standard_signature(headers, body, secret):
        _check_time(headers["webhook-timestamp"], now)
        return Message(f"{sender}:{headers['webhook-id']}", _value_of(_text_of(body)))
    if _same(headers.get("x-hub-signature-256", ""), github_signature(secret, body)):
        return _from_github(headers.get("x-github-event", ""), body)
    return None


def github_signature(secret: str, body: bytes) -> str:
    return f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _has_standard_signature(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    """A sender that is changing its secret lists a signature for each."""
    message_id, timestamp = headers.get("webhook-id"), headers.get("webhook-timestamp")
    if not message_id or not timestamp:
        return False
    expected = standard_signature(key_of(secret), message_id, timestamp, body)
    return any(_same(given, expected) for given in headers.get("webhook-signature", "").split())


def _check_time(timestamp: str, now: float) -> None:
    if not re.fullmatch("[0-9]{1,12}", timestamp) or abs(int(timestamp) - now) > TOLERANCE:
        raise InvalidInput(
            "webhook-timestamp",
            f"it is not within {TOLERANCE} seconds of the Unix time here, {now:.0f}. "
            "Check both clocks, and sign each attempt afresh.",
        )


def _from_github(event: str, body: bytes) -> Message:
    """GitHub signs the body and no header, so the body alone says which message it is and how it is encoded."""
    text = _text_of(body)
    if text.startswith("payload="):
        text = parse_qs(text, keep_blank_values=True)["payload"][0]
    payload = _value_of(text)
    is_ping = event == "ping" or (isinstance(payload, dict) and {"zen", "hook_id"} <= payload.keys())
    named = event if re.fullmatch("[a-z0-9_]{1,64}", event) else None
    return Message(
        f"github:{hashlib.sha256(body).hexdigest()}", {"event": named, "payload": payload}, is_ping
    )


def _text_of(body: bytes) -> str:
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput("body", "it is not UTF-8. Send JSON or text, without compression.") from None


def _value_of(text: str) -> Any:
    """What is not JSON, or is nested too deeply to be stored as JSON, stays text."""
    with suppress(ValueError):
        nesting(
            "body", [value := codec.loads(text)]
        )  # one level more, for the object that names GitHub's event
        return value
    return text or None
