"""`Idempotency-Key`: however often a request arrives, and at whichever process, it is carried out once.

The key commits with the request's first write, and so does its answer, if that write is all that it does. The answer
of a request that takes several steps is added once it is known.
"""

import hashlib
import os
import re
from contextlib import suppress
from typing import Any

import anyio
from attrs import evolve
from starlette.responses import Response

from ...actors.api import clients
from ...actors.api.inbox import Cleared
from ...actors.api.scheduler import Scheduler
from ...actors.transactions.keyed import Answer, Attempt, KeyTaken
from ...kernel import codec
from ...kernel.errors import InvalidInput, StoreError, WakefulError
from ...kernel.model.erasure import Purged
from ...kernel.model.snapshots import Backfill, SentSignal, Series
from ...kernel.model.webhook import Webhook
from ...kernel.state.notes import KeyedRequest
from ..display.views import view
from .replies import Refusal, reply_of
from .routing import Call, Operation, Param
from .schedules import Changed, Queued

KEY = Param(
    "Idempotency-Key", "text", "A random text. For a day, a repeat does nothing and gets the first answer."
)
PATIENCE, BETWEEN_LOOKS = 5.0, 0.05  # real seconds, for the answer of a request that is in progress

_UNFINISHED = (
    "this request has begun, and is still in progress or was cut short. "
    "Send it again to wait for its answer, or with a new key to do whatever is left."
)
_ANSWER_GONE = "this request was carried out, but its answer is no longer kept. Do not send it again."


async def answer_once(operation: Operation, call: Call, key: str) -> Response:
    attempt = _attempt(operation, call, key)
    while (known := await _settled(call.scheduler, attempt)) is None:
        with suppress(KeyTaken):
            return reply_of(await _carry_out(operation, call, attempt), operation.status)
    if known.fingerprint != attempt.fingerprint:
        raise InvalidInput(
            KEY.name, "another request was carried out with this key. Give each request a new one."
        )
    if not known.answer:
        status, problem = (409, _UNFINISHED) if known.answer is None else (410, _ANSWER_GONE)
        raise Refusal(status, f"{KEY.name}: {problem}", KEY.name)
    response = reply_of(codec.loads(known.answer), operation.status)
    response.headers["idempotent-replayed"] = "true"
    return response


def _attempt(operation: Operation, call: Call, key: str) -> Attempt:
    """The key and the request may name an owner, so the store gets only hashes."""
    if not re.fullmatch("[!-~]{1,255}", key):
        raise InvalidInput(
            KEY.name, "it must be 1 to 255 ASCII characters, with no spaces. Use a random UUID."
        )
    try:
        asked = codec.canonical([key, operation.method, operation.path, call.given, call.fields])
    except TypeError:
        raise InvalidInput("body", "it is nested too deeply. Flatten it.") from None
    answer_of = operation.answer_of
    return Attempt(
        _hash(key), _hash(asked), os.urandom(8).hex(), lambda result: answer_of and _kept(answer_of(result))
    )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


async def _settled(scheduler: Scheduler, attempt: Attempt) -> KeyedRequest | None:
    """What is known of the key, after a while's wait if this same request is in progress."""
    known = await clients.request_with(scheduler, attempt.key)
    with anyio.move_on_after(PATIENCE):
        while known and known.fingerprint == attempt.fingerprint and known.answer is None:
            await anyio.sleep(BETWEEN_LOOKS)
            known = await clients.request_with(scheduler, attempt.key)
    return known


async def _carry_out(operation: Operation, call: Call, attempt: Attempt) -> Any:
    scheduler = call.scheduler
    try:
        with clients.under_key(attempt):
            result = await operation.run(call)
    except StoreError:
        raise
    except (WakefulError, Refusal):
        if known := await clients.request_with(scheduler, attempt.key):
            if known.attempt != attempt.id:  # what was in the way may be the change that a twin has just made
                raise KeyTaken from None
            await clients.give_back_key(scheduler, attempt)
        raise
    with suppress(StoreError):  # the change is made, and its caller must be told so
        known, answer = await clients.request_with(scheduler, attempt.key), _kept(result)
        if known and known.answer != answer.text:
            await clients.keep_answer(scheduler, attempt, answer)
    return result


def _kept(answer: Any) -> Answer:
    """A webhook's secret is shown once. What is not known to be one owner's, or nobody's, goes at any purge."""
    owner: str | None = None
    match answer:
        case None | Changed() | Cleared() | Queued() | SentSignal() | Backfill() | Purged():
            owner = ""
        case Series():
            owner = None if answer.broken else answer.schedule.owner or ""
        case Webhook():
            answer, owner = evolve(answer, secret=None), answer.owner or ""
    return Answer(codec.dumps(view(answer)), owner)
