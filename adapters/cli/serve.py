"""`wakeful serve`: a scheduler as a process of its own."""

import asyncio
import gc
import logging
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import IO, Any

import anyio
import click
from attrs import frozen

from ...actors.api.scheduler import Scheduler
from ...kernel.errors import StoreError, WakefulError
from ...kernel.model.budget import Budget
from ...kernel.model.parsing import parse_budget, parse_number
from ...kernel.model.wording import spelled
from ...kernel.settings import Settings
from ...kernel.time.units import to_timedelta
from ..hosting.opening import open_scheduler
from ..routines import RoutinesFile
from .budget import set_ceilings
from .caller import Caller
from .commands import command, options, pass_invocation
from .console import STDERR, Console, RunLog
from .files import apply_budgets, apply_file, read_routines, remarks_on, tally
from .hosting import Hosting, hosting, hosting_options
from .invocation import MEMORY, Invocation, default_tz
from .lanes import stoppages
from .ports import Ports, WebServer, chosen_ports, port_options, web_servers

EXIT_WITHIN = 3.0
# A tick makes thousands of objects that are freed without the collector, and a full collection goes through every run.
GC_THRESHOLDS = (10_000, 1, 1000)

_DEFAULT = Settings()
_CAPS = ("max_runs_per_owner", "max_steps", "max_unmetered_calls")

_limit_options = options(
    click.option(
        "--max-concurrent-runs", type=int, metavar="N", help=f"Default {_DEFAULT.max_concurrent_runs}."
    ),
    click.option(
        "--max-runs-per-owner",
        metavar="N|unlimited",
        help=f"One owner's runs at once. Default {_DEFAULT.max_runs_per_owner}.",
    ),
    click.option(
        "--daily-budget", metavar="BUDGET", help="Set the store's ceiling for a UTC day, at first $20."
    ),
    click.option(
        "--monthly-budget", metavar="BUDGET", help="Set the store's ceiling for a UTC calendar month."
    ),
    click.option(
        "--max-steps", metavar="N|unlimited", help=f"Steps in one run. Default {_DEFAULT.max_steps}."
    ),
    click.option(
        "--max-unmetered-calls",
        metavar="N|unlimited",
        help=f"Calls of unknown cost for each series and day. Default {_DEFAULT.max_unmetered_calls}.",
    ),
    click.option(
        "--history-runs", type=int, metavar="N", help=f"Kept a series. Default {_DEFAULT.history_runs}."
    ),
    click.option("--history-age", metavar="DURATION", help="How long runs are kept. Default 30d."),
    click.option("--shutdown-grace", metavar="DURATION", help="How long runs get to finish. Default 10s."),
    click.option(
        "--interrupt-grace", metavar="DURATION", help="How long an interrupted run gets. Default 5s."
    ),
    click.option(
        "--idempotent",
        is_flag=True,
        default=None,
        help="The agent ignores a key it has seen: redo crashed runs.",
    ),
)


@command(
    examples="""
    wakeful serve                                       # each series names its agent, such as claude
    wakeful serve --load routines.toml
    wakeful serve --notify ntfys://ntfy.sh/MY_TOPIC     # reports and alerts reach your phone
    wakeful serve --agent claude --allow edit           # for the series that name none
    wakeful serve --exec 'claude -p --output-format json'
    wakeful serve --acp 'my-agent --acp' --allow read --allow search
    wakeful serve --webhook-port 8788                   # point a tunnel here: it has no dashboard
    wakeful serve --agent myapp.agents:nightly --no-web
    """
)
@hosting_options
@click.option(
    "--load",
    type=click.File("rb"),
    metavar="FILE",
    help="Apply this routines file, and host its agents and receivers.",
)
@port_options
@click.option("--quiet", is_flag=True, help="Print no line for each run.")
@_limit_options
@pass_invocation
def serve(
    invocation: Invocation,
    /,
    load: IO[bytes] | None,
    quiet: bool,
    daily_budget: str | None,
    monthly_budget: str | None,
    **flags: Any,
) -> None:
    """Fire the store's schedules until stopped.

    It hosts Claude Code, Codex, Gemini CLI and opencode, if they are on PATH, for the series that name one.

    Secrets come from the environment: WAKEFUL_TOKEN (dashboard and API), WAKEFUL_AGENT_SECRET (--url),
    WAKEFUL_WEBHOOK_SECRET (--notify-url), and WAKEFUL_NOTIFY or WAKEFUL_NOTIFY_NAME (in place of --notify, which
    other users of this machine can see). No child process inherits them.
    """
    invocation.operator_only("start a scheduler")
    ports = chosen_ports(flags)
    os.environ["WAKEFUL_STORE"] = invocation.given_store = str(invocation.path or invocation.location)
    routines = read_routines(load, trusted=True) if load else None
    chosen = hosting(invocation, flags, routines)
    for routine in routines.schedules if routines else ():
        chosen.check(routine)
    budgets = (("daily", daily_budget), ("monthly", monthly_budget))
    ceilings = {
        window: parse_budget(text, f"{window}_budget") for window, text in budgets if text is not None
    }
    limits = {name: _cap(name, value) for name, value in flags.items() if value is not None}
    console, log = Console(), logging.getLogger("wakeful")
    level, propagates = log.level, log.propagate
    log.addHandler(console)
    log.setLevel(logging.INFO)
    log.propagate = False  # or an agent's own logging would print each line again
    thresholds = gc.get_threshold()
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        anyio.run(
            _Server(invocation, chosen, limits, routines, ceilings, ports, default_tz(), quiet, console).run
        )
    finally:
        gc.set_threshold(*thresholds)
        log.removeHandler(console)
        log.setLevel(level)
        log.propagate = propagates
        console.drain()


def _cap(name: str, value: Any) -> Any:
    if name not in _CAPS:
        return value
    return None if value.strip().lower() == "unlimited" else parse_number(value, name)


@frozen
class _Server:
    invocation: Invocation
    hosting: Hosting
    limits: dict[str, Any]
    routines: RoutinesFile | None
    ceilings: dict[str, Budget]  # the store's, by window
    ports: Ports
    tz: str
    quiet: bool
    console: Console

    async def run(self) -> None:
        given_tz = self.tz if os.environ.get("WAKEFUL_TZ") else None
        servers = await web_servers(self.ports, self.invocation, given_tz, self.console)
        location = self.invocation.location
        if location != MEMORY and (self.routines or self.ceilings):  # first, so none fires on the old terms
            if self.invocation.missing:  # a rehearsal, so that a refusal leaves no new store behind
                async with open_scheduler(MEMORY, **self.limits) as rehearsal:
                    await self._declare(rehearsal)
            async with open_scheduler(location, **self.limits) as manager:
                await self._prepare(manager)
        with _stop_on_signal() as stop:
            async with self._open() as scheduler:
                self._announce(scheduler)
                if location == MEMORY:
                    await self._prepare(scheduler)
                await self._warn_of_stoppages(scheduler)
                await self._until(stop, servers, scheduler)
                grace = spelled(to_timedelta(scheduler.settings.shutdown_grace))
                self.console.say(
                    f"Stopping. Runs in progress get {grace} to finish; signal again to quit at once."
                )
        deadline = threading.Timer(EXIT_WITHIN, self._quit)  # for threads and tasks that an agent left behind
        deadline.daemon = True
        deadline.start()

    def _open(self) -> AbstractAsyncContextManager[Scheduler]:
        return open_scheduler(
            self.invocation.location,
            self.hosting.agent,
            agents=self.hosting.agents,
            sessions=self.hosting.sessions,
            monitors=self.hosting.monitors,
            notify=self.hosting.delivery.receivers,
            alerts=self.hosting.delivery.alerts,
            on_resist=self._abandon,
            **self.limits,
        )

    async def _prepare(self, scheduler: Scheduler) -> None:
        for line in await self._declare(scheduler):
            self.console.say(line)

    async def _declare(self, scheduler: Scheduler) -> list[str]:
        """Returns what the operator should be told. A flag's ceiling takes the place of the file's."""
        caller, file = Caller(scheduler), self.routines
        told = await apply_budgets(caller, file) if file else []
        if self.ceilings:
            await set_ceilings(scheduler, "store", self.ceilings)
        if file:
            applied = await apply_file(caller, file)
            told += [f"Routines: {tally(applied)}.", *remarks_on(file, applied)]
        return told

    def _announce(self, scheduler: Scheduler) -> None:
        cap = scheduler.settings.max_unmetered_calls
        scheduler.observe(RunLog(self.console, self.tz, cap, quiet=self.quiet))
        for line in self.hosting.remarks:
            self.console.say(line)
        if scheduler.role == "standby":
            self.console.say(
                f"Standby: another process is firing {scheduler.store_name}. This one takes over if it stops."
            )

    async def _warn_of_stoppages(self, scheduler: Scheduler) -> None:
        """A hold outlasts a restart, which may surprise whoever restarts."""
        with suppress(StoreError):  # the scheduler reports that itself, and keeps trying
            for sentence in stoppages(await scheduler.status()):
                self.console.say(sentence)

    async def _until(self, stop: anyio.Event, servers: Sequence[WebServer], scheduler: Scheduler) -> None:
        try:
            async with anyio.create_task_group() as group:
                for server in servers:
                    group.start_soon(server, scheduler)
                await stop.wait()
                group.cancel_scope.cancel()
        except* WakefulError as failures:
            raise failures.exceptions[0] from None

    def _abandon(self, keys: list[str]) -> None:
        self.console.say(f"Exiting without {', '.join(keys)}. The outcome is on record.", STDERR)
        self._quit()

    def _quit(self) -> None:
        self.console.drain()
        os._exit(0)


@contextmanager
def _stop_on_signal() -> Iterator[anyio.Event]:
    """The first signal asks for a shutdown. The second kills, even if an agent blocks the event loop."""
    loop, stop = asyncio.get_running_loop(), anyio.Event()

    def on_signal(*_: object) -> None:
        for number in before:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in before:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
