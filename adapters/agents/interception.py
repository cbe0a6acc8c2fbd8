"""Reaches the model calls that a framework has no hook for.

An agent that a tool or a guardrail runs does not inherit its caller's hooks, and LangChain has none that can
repeat a call. So the adapters wrap a few of the libraries' methods. Outside a turn the wrappers do nothing.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .exchange import Exchange, current_exchange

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


def stop_clients_retrying() -> None:
    """OpenAI's and Anthropic's clients would repeat, unseen, a request that may have been billed."""
    for name in ("openai._models", "anthropic._models"):
        if options := getattr(sys.modules.get(name), "FinalRequestOptions", None):
            intercept(options, "get_max_retries", _max_retries)


def _max_retries(exchange: Exchange, usual: Callable[[int], int], _: object, /, max_retries: int) -> int:
    return 0 if exchange.does_the_retrying else usual(max_retries)


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
