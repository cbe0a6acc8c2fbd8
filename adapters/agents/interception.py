"""Reaches the model calls that a framework has no hook for.

An agent that a tool or a guardrail runs does not inherit its caller's hooks, and LangChain has none that can
repeat a call. So the adapters wrap a few of the frameworks' methods. Outside a turn the wrappers do nothing.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .exchange import current_exchange

Around = Callable[..., Any]  # (exchange, the method bound to its object, that object, *arguments, **keywords)


def intercept(owner: type, name: str, around: Around) -> None:
    """In a turn, calls of `owner`'s own method `name` go to `around`. Doing this twice changes nothing."""
    method = vars(owner).get(name)
    if not inspect.isfunction(method) or getattr(method, "wakeful_around", None) is around:
        return

    def call(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        if (exchange := current_exchange()) is None:
            return method(self, *arguments, **keywords)
        return around(exchange, functools.partial(method, self), self, *arguments, **keywords)

    async def call_async(self: object, /, *arguments: Any, **keywords: Any) -> Any:
        return await call(self, *arguments, **keywords)

    wrapper = functools.wraps(method)(call_async if inspect.iscoroutinefunction(method) else call)
    vars(wrapper)["wakeful_around"] = around
    setattr(owner, name, wrapper)


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
