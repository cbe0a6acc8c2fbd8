"""One turn of a framework's agent. Each adapter reports its model calls and tool calls here, so all act alike."""

import asyncio
import random
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from attrs import Factory, define, evolve, frozen

from ...kernel.codec import storable
from ...kernel.errors import OverBudget, RunEnded
from ...kernel.model.schedule import Target
from ...kernel.model.wake import Wake
from ..tool import ScheduleTool
from .bridge import alarm, interrupted, on_host, tell_host
from .outages import Kind, cause_of
from .paying import Payer
from .pricing import Pricing, Usage
from .steps import log_output, log_step, log_tool

T = TypeVar("T")

MAX_TOOLS_NOTED = 20
LONGEST_BACKOFF = 60  # seconds
JITTER = 0.25  # of a wait, so that runs that met one limit together do not come back together
CHARS_PER_TOKEN = 4
ASSUMED_OUTPUT = 1000  # tokens of an answer that never came

_BASE64 = re.compile(rb"[\w+/=-]{1000,}")  # an image or a signature costs far fewer tokens than its length
_current: ContextVar["Exchange | None"] = ContextVar("wakeful_exchange", default=None)


def current_exchange() -> "Exchange | None":
    """The turn that the calling code is part of, however deep in a tool or a guardrail."""
    exchange = _current.get()
    return exchange if exchange is not None and exchange.running else None


@frozen(eq=False)
class ModelCall:
    """A request to a model, as far as is known before its answer."""

    model: str | None
    request: object  # its messages, instructions and tools, in any form
    provider: str | None = None
    tier: str | None = None
    repeatable: bool = True  # its adapter can make it again

    def estimate(self) -> Usage:
        from pydantic_core import to_json

        text = _BASE64.sub(b"", to_json(self.request, bytes_mode="base64", fallback=str))
        tokens = len(text) // CHARS_PER_TOKEN
        return Usage(self.model, tokens, ASSUMED_OUTPUT, tier=self.tier, provider=self.provider)


@define(eq=False)
class Exchange:
    session: str
    prompt: str
    wake: Wake | None  # None in the host's own conversation
    tool: ScheduleTool | None
    options: dict[str, Any]
    pricing: Pricing
    payer: Payer | None = None  # in the host's own conversation
    running: bool = False
    started: bool = False  # something has happened that a retry would repeat
    tools_called: list[str] = Factory(list)
    _paid: bool = False
    _refused: Exception | None = None  # why a call was not let start
    _unanswered: set[ModelCall] = Factory(set)
    _given_up: set[int] = Factory(set)  # the ids of models whose outage was raised to the agent's code

    @property
    def spawned(self) -> bool:
        return self.wake is not None and self.wake.target is Target.SPAWN

    @property
    def does_the_retrying(self) -> bool:
        """Whether a request that is being sent now will be repeated here if that is free."""
        return self.wake is not None and {call.repeatable for call in list(self._unanswered)} == {True}

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Awaits `work()` as the current exchange, and books the calls that it leaves in flight."""
        token, self.running = _current.set(self), True
        try:
            return await work()
        except Exception as error:
            if self._refused is None or error is self._refused:
                raise
            raise self._refused from error  # a framework may have wrapped it
        finally:
            self.running = False
            _current.reset(token)
            await asyncio.gather(*(self._estimate(call, final=True) for call in list(self._unanswered)))

    def calling(self, tool: str, arguments: object) -> None:
        self._check_may_start()
        self.started = True
        self.tools_called.append(storable(f"{tool}({arguments})", 200))
        del self.tools_called[:-MAX_TOOLS_NOTED]
        if self.wake is not None:
            tell_host(partial(log_tool, self.wake, tool, arguments))

    def returned(self, output: object) -> None:
        """What a tool returned, or the error that it raised."""
        if self.wake is not None:
            tell_host(
                partial(log_output, self.wake, repr(output) if isinstance(output, BaseException) else output)
            )

    def asking(self, call: ModelCall) -> ModelCall:
        """Called before each request to a model. `answered` or `failed` follows, unless it is cancelled."""
        self._check_may_start()
        self._unanswered.add(call)
        return call

    async def answered(self, call: ModelCall, usage: Usage, *, final: bool, aside: bool = False) -> None:
        """Books a call. If it reaches a ceiling, only a `final` answer is allowed to come out.

        A final answer that is `aside`, as a guardrail's is, does not keep the turn from being tried again.
        """
        self._paid = True
        self.started |= not (aside and final)
        if not usage.tokens and not usage.usd:
            return await self._estimate(call, final=final)
        self._unanswered.discard(call)
        usage = evolve(
            usage,
            model=usage.model or call.model,
            asked=call.model,
            provider=call.provider,
            tier=usage.tier or call.tier,
        )
        await self.spend(usage, final=final)

    async def failed(self, call: ModelCall, error: Exception) -> None:
        if cause_of(error).kind is Kind.UNANSWERED:
            await self._estimate(call, final=True)
        self._unanswered.discard(call)

    def wait_out(
        self, error: Exception, model: object, tries: int, *, hosts_tools: bool
    ) -> Future[None] | None:
        """Begins a wait after which a call that has failed `tries` times is to be made again. None if it is not.

        `hosts_tools` says that the provider calls tools of its own that may act, such as an MCP server's.
        """
        cause, wake = cause_of(error), self.wake
        if cause.kind is not Kind.BUSY or wake is None:
            return None
        if hosts_tools and cause.midway:
            self.started = True
            return None
        backoff = min(2 ** min(tries - 1, 10), LONGEST_BACKOFF)
        seconds = max(cause.wait or 0, backoff) + backoff * random.uniform(0, JITTER)
        # With nothing to lose, the whole occurrence is postponed, and holds no slot meanwhile. If the agent's
        # code goes on after that, it has a fallback of its own, which further waits would only hold up.
        postponable = not (self.started or self._paid or self._unanswered)
        if postponable or id(model) in self._given_up or seconds >= wake.time_left:
            self._given_up.add(id(model))
            return None
        tell_host(partial(wake.log, f"waiting {seconds:.0f}s for the provider: {type(error).__name__}"))
        return alarm(wake.scheduler.clock, seconds)

    async def spend(self, usage: Usage, *, final: bool, estimated: bool = False) -> None:
        if self.wake is not None:
            book = partial(_book, self.wake, usage, self.pricing.usd(usage), estimated)
            with suppress(OverBudget):  # it was booked, and the interrupt is on its way
                await on_host(book, finishing=final)
        elif self.payer is not None:
            await on_host(partial(self.payer.pay, self.pricing.usd(usage), usage.tokens), finishing=final)

    async def _estimate(self, call: ModelCall, *, final: bool) -> None:
        self._unanswered.discard(call)
        with suppress(RunEnded):  # it was booked
            await self.spend(call.estimate(), final=final, estimated=True)

    def _check_may_start(self) -> None:
        refusal = self.payer.refusal if self.payer else None
        if interrupted():
            refusal = RunEnded("The run was interrupted, so nothing more may start.")
        if refusal is not None:
            self._refused = refusal
            raise refusal


async def _book(wake: Wake, usage: Usage, usd: float | None, estimated: bool) -> None:
    log_step(wake, usage, usd, estimated=estimated)
    await wake.spend(usd=usd, tokens=usage.tokens, estimated=estimated)
