"""What the HTTP API keeps in the store about its clients, so that it holds in every process and after a restart.

These are not methods, since a host has no use for them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ...kernel.state import notes
from ...kernel.state.notes import KeyedRequest
from ...kernel.time.units import SECOND
from ..transactions import keyed
from ..transactions.keyed import Answer, Attempt
from ..writer import keyed_attempt
from .scheduler import Scheduler

# Idempotency keys


@contextmanager
def under_key(attempt: Attempt) -> Iterator[None]:
    """The first write inside takes the key, in its own transaction, or raises `KeyTaken`."""
    token = keyed_attempt.set(attempt)
    try:
        yield
    finally:
        keyed_attempt.reset(token)


async def request_with(scheduler: Scheduler, key: str) -> KeyedRequest | None:
    return await scheduler._writer.read(partial(keyed.find, key=key))


async def keep_answer(scheduler: Scheduler, attempt: Attempt, answer: Answer) -> None:
    await scheduler._writer.write(partial(keyed.complete, attempt=attempt, answer=answer))


async def give_back_key(scheduler: Scheduler, attempt: Attempt) -> None:
    await scheduler._writer.write(partial(keyed.give_back, attempt=attempt))


# Sign-ins


async def sign_out(scheduler: Scheduler, sign_in: str, ends: int) -> None:
    """It is remembered until the sign-in `ends` anyway, in seconds since 1970."""
    await scheduler._writer.write(lambda work: work.notes.put(notes.SIGNED_OUT, sign_in, None, ends * SECOND))


async def is_signed_out(scheduler: Scheduler, sign_in: str) -> bool:
    return await scheduler._writer.read(lambda work: work.notes.exists(notes.SIGNED_OUT, sign_in))
