"""The series actors that are awake: their slots, their timers, and what is done to all of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import anyio
import anyio.lowlevel
import anyio.to_thread

from ..kernel.errors import AgentFailed
from ..kernel.model.wake import Wake
from ..kernel.ports import SessionState
from ..kernel.rules.results import Ending
from ..kernel.state.runs import CANCELLED
from .clock import Bell, Clock
from .host import Host, log
from .logs import Logs
from .nursery import Run, Spawn
from .outbox import Outbox
from .series import SESSION_TIMEOUT, SeriesActor
from .transactions import settle
from .transactions.messages import Claim, Probe

STARTED_TOGETHER = 20

_deadline = attrgetter("deadline")


class Pool:
    """This node's run slots. It starts an actor for each claim, times them all, and passes on their outcomes."""

    def __init__(self, host: Host, outbox: Outbox, spawn: Spawn) -> None:
        self.host = host
        self.outbox = outbox
        self.logs = Logs(outbox, host.clock)
        self.awake: dict[SeriesActor, None] = {}  # each holds a slot
        self.resisting: dict[SeriesActor, None] = {}  # closed on the record, but still alive
        self.lease_ends = math.inf  # of this node, on the event loop's clock
        self.scheduler: object = None  # the host's handle, which each wake carries
        self.closing = False  # the grace for shutdown is over
        self.new_scope = type(anyio.CancelScope())  # finding the backend costs more than making a scope
        self.progress = Bell()  # for shutdown: a run has ended, or a tick has committed
        self._threads = anyio.CapacityLimiter(host.settings.max_concurrent_runs)  # not the host's own pool
        self._checking: set[int] = set()
        self._spawn = spawn if host.clock.real else partial(_spawn_as_work, spawn, host.clock)
        self._timer = Bell()
        self._timer_at: int | None = None

    def free(self) -> int | None:
        """How many slots are free, or None while this node may start nothing."""
        return None if self.lapsed() else self.host.settings.max_concurrent_runs - len(self.awake)

    def lapsed(self) -> bool:
        return self.lease_ends != math.inf and anyio.current_time() >= self.lease_ends

    async def activate(self, claims: list[tuple[Claim, Wake]], probes: Sequence[Probe]) -> None:
        """Gives each claim its actor at once, and the actors their tasks a few at a time.

        That lets the host's own tasks in between, and short runs end and free their memory before the next begin.
        For the same reason it empties `claims`.
        """
        now = self.host.clock.monotonic()
        actors = [SeriesActor(self, claim, wake, now) for claim, wake in claims]
        claims.clear()
        if actors:
            self.awake |= dict.fromkeys(actors)
            self._arm(min(map(_deadline, actors)))
        if self.closing:
            self.interrupt_all("the scheduler shut down")
        for probe in probes:
            self._spawn(partial(self._probe, probe), probe.session)
        actors.reverse()
        while actors:
            for _ in range(min(STARTED_TOGETHER, len(actors))):
                self._spawn((actor := actors.pop()).run, actor.claim.key)
            await anyio.lowlevel.cancel_shielded_checkpoint()

    def finish(self, actor: SeriesActor, ending: Ending) -> None:
        del (self.awake if actor in self.awake else self.resisting)[actor]
        if self.closing:
            self.progress.ring()
        self._settle(actor, ending)

    def give_up(self, actor: SeriesActor, ending: Ending) -> None:
        log.warning("Run %s ignores its interrupt. It is closed, and keeps only its lease.", actor.claim.key)
        self.resisting[actor] = self.awake.pop(actor)
        self._settle(actor, ending)

    def _settle(self, actor: SeriesActor, ending: Ending) -> None:
        ending.at = self.host.clock.monotonic()
        if actor.run_log is not None:
            self.logs.save(actor.run_log)
        self.outbox.post(settle.settle, actor.claim, ending)

    def cancel(self, reasons: Mapping[str, str]) -> None:
        """Interrupts the runs with these keys."""
        for actor in self.awake:
            if (reason := reasons.get(actor.claim.key)) is not None:
                actor.interrupt(Ending(CANCELLED, reason))

    def interrupt_all(self, reason: str) -> None:
        for actor in self.awake:
            actor.interrupt(Ending(CANCELLED, reason, cut_short=True))

    def set_timer(self, actor: SeriesActor, after: int) -> None:
        actor.deadline = self.host.clock.monotonic() + after
        self._arm(actor.deadline)

    def _arm(self, at: int) -> None:
        if self._timer_at is None or at < self._timer_at:
            self._timer_at = at
            self._timer.ring()

    async def keep_time(self) -> None:
        """Serves every actor's timer with one sleep. It needs no store, so timeouts work during an outage."""
        clock = self.host.clock
        while True:
            now = clock.monotonic()
            if self._timer_at is not None and self._timer_at <= now:
                for actor in [actor for actor in self.awake if actor.deadline <= now]:
                    actor.on_timer()
                self._timer_at = min(map(_deadline, self.awake), default=None)
            await clock.wait(self._timer, None if self._timer_at is None else self._timer_at - now)

    async def in_thread(self, n: int, check: Callable[[], Any]) -> Any:
        """Runs a series' plain monitor. A thread cannot be stopped, so each series gets one at a time."""

        def run() -> list[Any]:  # since trio refuses a function that returns a coroutine
            self._checking.add(n)
            try:
                return [check()]
            finally:
                self._checking.discard(n)

        if n in self._checking:
            raise AgentFailed("its previous call has still not returned")
        [output] = await anyio.to_thread.run_sync(run, limiter=self._threads, abandon_on_cancel=True)
        return output

    async def if_live(self, session: str) -> str | None:
        """`session`, if the session store says that it is live."""
        if self.host.session_states is None:
            return None
        try:
            with anyio.fail_after(SESSION_TIMEOUT):
                live = await self.host.session_states.state(session) == SessionState.LIVE
        except GeneratorExit:
            raise
        except BaseException:  # in doubt the lease holds: it goes stale in the end
            log.exception("The session store could not say whether %r is live", session)
            live = True
        return session if live else None

    async def _probe(self, probe: Probe) -> None:
        self.outbox.post(settle.probed, probe, await self.if_live(probe.session) is not None)


def _spawn_as_work(spawn: Spawn, clock: Clock, run: Run, name: str) -> None:
    """A virtual clock has to know of each task that calls the host's code."""

    async def work() -> None:
        with clock.working():
            await run()

    spawn(work, name)
