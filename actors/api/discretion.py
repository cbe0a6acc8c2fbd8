"""A store's errors, a series' file and a run's failure can name paths, hosts and keys, which no owner may see."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

from attrs import evolve

from ...kernel.errors import CommitUnknown, StoreError
from ...kernel.model.snapshots import LogLine, Run, Series
from ...kernel.rules.redaction import redacted
from ...kernel.state.runs import SUCCESSES
from ..host import log

T = TypeVar("T")


@contextmanager
def hiding_the_store() -> Iterator[None]:
    """A `StoreError` keeps its class, and its text goes to the host's log."""
    try:
        yield
    except StoreError as error:
        log.warning("An owner's call could not use the store: %s", error)
        doubt = "may or may not have been" if isinstance(error, CommitUnknown) else "was not"
        raise type(error)(
            f"the store is unavailable, and the call {doubt} carried out. Send it again later."
        ) from None


def discreet(cls: type[T]) -> type[T]:
    """Puts each async method, inherited ones too, under `hiding_the_store`, and its result through `for_an_owner`."""
    for name, method in inspect.getmembers(cls, inspect.iscoroutinefunction):
        setattr(cls, name, _hidden(method))
    return cls


def _hidden(method: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    @wraps(method)
    async def call(*args: Any, **kwargs: Any) -> T:
        with hiding_the_store():
            result: T = for_an_owner(await method(*args, **kwargs))
            return result

    return call


def for_an_owner(result: Any) -> Any:
    match result:
        case list():
            return list(map(for_an_owner, result))
        case Series():
            health = evolve(result.health, reason=_told(result.health.reason))
            return evolve(
                result, file=None, health=health, waiting=_told(result.waiting), broken=_told(result.broken)
            )
        case Run() if result.outcome not in SUCCESSES:  # a success has only remarks, which are for the user
            return evolve(result, reason=_told(result.reason))
        case LogLine():
            return evolve(result, text=redacted(result.text))
    return result


def _told(text: str | None) -> str | None:
    return text and redacted(text)
