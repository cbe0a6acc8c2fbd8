"""What the requests to one app share."""

from collections.abc import Awaitable, Callable, Iterable

import anyio
from starlette.requests import Request

from ...actors.api.scheduler import Scheduler
from ...actors.clock import Clock
from ...kernel.model.terms import offered
from ...kernel.time.units import zone
from .metrics import Metrics
from .replies import Refusal

UNATTACHED = "No scheduler is attached yet. Call the app's attach(scheduler) once it is open."


class Site:
    def __init__(self, tz: str | None, agents: Iterable[str] | None) -> None:
        self._agents = None if agents is None else offered("agents", agents)
        self.tz = zone("UTC" if tz is None else tz).key
        self.tz_given = tz is not None
        self.metrics = Metrics()
        self.streams: set[anyio.CancelScope] = set()
        # For a stream, which can outlast the sign-in that opened it.
        self.check_again: Callable[[Request], Awaitable[None]] | None = None
        self.probing = anyio.Lock()  # the store has few readers, and anyone may probe
        self.rendering = anyio.CapacityLimiter(1)  # of Markdown, which keeps a thread busy
        self._scheduler: Scheduler | None = None
        self._stop_observing: Callable[[], None] = lambda: None

    @property
    def attached(self) -> bool:
        return self._scheduler is not None

    @property
    def scheduler(self) -> Scheduler:
        if self._scheduler is None:
            raise Refusal(503, UNATTACHED)
        return self._scheduler

    @property
    def agents(self) -> tuple[str, ...]:
        """The named agents that a client may choose."""
        return self.scheduler.agents if self._agents is None else self._agents

    def attach(self, scheduler: Scheduler) -> None:
        self._stop_observing()
        self._scheduler = scheduler
        self._stop_observing = scheduler.observe(self.metrics.count)

    def seconds(self) -> float:
        return (self._scheduler.clock if self._scheduler else Clock()).now().timestamp()
