"""A store's errors and a series' file name paths and hosts, which are not an owner's business."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

from attrs import evolve

from ...kernel.errors import CommitUnknown, StoreError
from ...kernel.model.snapshots import Series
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
    """Puts every async method of a class, inherited ones too, under `hiding_the_store`, and blanks `Series.file`."""
    for name, method in inspect.getmembers(cls, inspect.iscoroutinefunction):
        setattr(cls, name, _hidden(method))
    return cls


def _hidden(method: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    @wraps(method)
    async def call(*args: Any, **kwargs: Any) -> T:
        with hiding_the_store():
            result: T = _without_files(await method(*args, **kwargs))
            return result

    return call


def _without_files(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_without_files, result))
    return evolve(result, file=None) if isinstance(result, Series) and result.file else result
