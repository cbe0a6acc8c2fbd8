"""`open_scheduler`: puts the host's choices and the default adapters together."""

import inspect
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from ...actors.api.scheduler import Scheduler
from ...actors.clock import Clock
from ...actors.host import BOARD, DEFAULT_RECEIVER, Host, log
from ...actors.root import open_root
from ...kernel.checks import label, whole
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import Budget
from ...kernel.model.erasure import Forgetter
from ...kernel.model.lane import Job, Lane, LaneTerms
from ...kernel.model.schedule import DEFAULT_LANE, receiver_names
from ...kernel.model.snapshots import EntryKind
from ...kernel.model.wake import Wake
from ...kernel.ports import Monitor, Receiver, SessionStore
from ...kernel.settings import Settings
from ...kernel.state import waits
from ...kernel.time.units import MINUTE, Duration, duration
from ..stores import StoreLike, store_at
from .threads import as_agent
from .tracing import traced
from .worktrees import in_worktrees

if TYPE_CHECKING:
    from ..sessions.stored import StoredTranscripts

_DEFAULT = Settings()


@asynccontextmanager
async def open_scheduler(
    store: StoreLike,
    agent: Job | Lane | None = None,
    *,
    agents: Mapping[str, Job | Lane] | None = None,
    sessions: "SessionStore | StoredTranscripts | None" = None,
    monitors: Mapping[str, Monitor] | None = None,
    notify: Receiver | Mapping[str, Receiver] | None = None,
    alerts: Sequence[str] | str | None = None,
    board: Receiver | None = None,
    forgetters: Sequence[Forgetter] = (),
    mission_session: Callable[[str], str] = _DEFAULT.mission_session,
    idempotent: bool | None = None,
    max_concurrent_runs: int = _DEFAULT.max_concurrent_runs,
    max_runs_per_owner: int | None = _DEFAULT.max_runs_per_owner,
    daily_budget: Budget | None = None,
    monthly_budget: Budget | None = None,
    max_steps: int | None = _DEFAULT.max_steps,
    max_unmetered_calls: int | None = _DEFAULT.max_unmetered_calls,
    max_waiting_entries: int = _DEFAULT.max_waiting_entries,
    max_unread: int = _DEFAULT.max_unread,
    max_series_per_owner: int = _DEFAULT.max_series_per_owner,
    history_runs: int = _DEFAULT.history_runs,
    history_age: Duration = "30d",
    interrupt_grace: Duration = "5s",
    shutdown_grace: Duration = "10s",
    on_resist: Callable[[list[str]], object] | None = None,
    clock: Clock | None = None,
) -> AsyncIterator[Scheduler]:
    """Opens `store` and fires its series at `agent` until the block ends. See docs/library.md for the options.

    `agents` are for the series that name one. Any may be a `Lane`, which gives it limits. With no agent at all, it
    manages schedules and fires nothing. An agent that is an async context manager is entered before its first wake and
    left after its last.
    """
    lanes, receivers = _lanes(agent, agents), _receivers(notify)
    hosted = {name: lane.agent for name, lane in lanes.items()}
    session_store, stored = _sessions(sessions)
    for name, budget in (("daily_budget", daily_budget), ("monthly_budget", monthly_budget)):
        if not isinstance(budget, Budget | None):
            raise InvalidInput(name, f"{shown(budget)} is not a Budget. Use Budget(usd=20), say.")
    for forgetter in (each for each in forgetters if not hasattr(each, "erase")):
        raise InvalidInput(
            "forgetters", f"{shown(forgetter)} has no `erase`. See docs/erasure.md for what it needs."
        )
    settings = Settings(
        max_concurrent_runs=whole(max_concurrent_runs, "max_concurrent_runs", least=1),
        max_runs_per_owner=_limit(max_runs_per_owner, "max_runs_per_owner"),
        max_steps=_limit(max_steps, "max_steps"),
        max_unmetered_calls=_limit(max_unmetered_calls, "max_unmetered_calls"),
        max_waiting_entries=whole(max_waiting_entries, "max_waiting_entries", least=1),
        max_unread=whole(max_unread, "max_unread", least=1),
        max_series_per_owner=whole(max_series_per_owner, "max_series_per_owner"),
        history_runs=whole(history_runs, "history_runs", least=1),
        history_age=duration(history_age, "history_age", least=MINUTE),
        interrupt_grace=duration(interrupt_grace, "interrupt_grace"),
        shutdown_grace=duration(shutdown_grace, "shutdown_grace"),
        lanes=_terms(lanes),
        idempotent=frozenset(
            hosted if idempotent else _claiming(hosted, "idempotent") if idempotent is None else ()
        ),
        fires=bool(hosted),
        has_sessions=sessions is not None,
        keeps_transcripts=stored is not None,
        receivers=frozenset(receivers),
        routes=_routes(receivers, alerts) | ({EntryKind.TASK: [BOARD]} if board else {}),
        mission_session=partial(_mission_session, mission_session),
    )
    clock = clock or Clock()
    opened = store_at(store, real_time=clock.real)
    host = Host(
        store=opened,
        settings=settings,
        clock=clock,
        agents={name: traced(in_worktrees(as_agent(each))) for name, each in hosted.items()},
        fencing=_claiming(hosted, "fences"),
        sessions=session_store,
        session_states=sessions,
        monitors=dict(monitors or {}),
        run_command=partial(_run_command, hosted),
        receivers=receivers | ({BOARD: board} if board else {}),
        listeners=[listen] if (listen := getattr(opened, "listen", None)) and clock.real else [],
        forgetters=list(
            {
                id(each): each for each in (*forgetters, sessions, *hosted.values()) if each is not None
            }.values()
        ),
        on_resist=on_resist,
    )
    async with AsyncExitStack() as stack:
        for each in {id(each): each for each in hosted.values()}.values():
            if isinstance(each, AbstractAsyncContextManager):
                await stack.enter_async_context(each)
        opening = open_root(host)
        root = await stack.enter_async_context(stored.bound_to(opening) if stored else opening)
        scheduler = Scheduler(root)
        if daily_budget is not None or monthly_budget is not None:
            await scheduler.budgets.set(daily=daily_budget, monthly=monthly_budget)
        if hosted:
            await root.start()
        await root.start_erasing()
        yield scheduler


def _sessions(
    given: "SessionStore | StoredTranscripts | None",
) -> "tuple[SessionStore | None, StoredTranscripts | None]":
    """As one of the two kinds."""
    if given is None:
        return None, None
    from ..sessions.stored import StoredTranscripts

    return (None, given) if isinstance(given, StoredTranscripts) else (given, None)


def _lanes(default: Job | Lane | None, named: Mapping[str, Job | Lane] | None) -> dict[str | None, Lane]:
    """By name, with None for the default."""
    if not isinstance(named, Mapping | None):
        raise InvalidInput("agents", f'{shown(named)} is not a dict. Write it like {{"coder": agent}}.')
    given = {label("agents", name or ""): each for name, each in (named or {}).items()}
    if DEFAULT_LANE in given:
        if default is not None:
            raise InvalidInput(
                "agents", f"{DEFAULT_LANE!r} names the default agent, which is given too. Rename it."
            )
        default = given.pop(DEFAULT_LANE)
    given |= {} if default is None else {None: default}
    lanes = {name: each if isinstance(each, Lane) else Lane(each) for name, each in given.items()}
    for name, lane in lanes.items():
        if not callable(lane.agent) or inspect.isclass(lane.agent):
            field = "agent" if name is None else f"agents, {name}"
            raise InvalidInput(
                field, f"{shown(lane.agent)} cannot be woken. Give a function that takes a Wake."
            )
    return lanes


def _terms(lanes: Mapping[str | None, Lane]) -> dict[str, LaneTerms]:
    """By queue. A lane with several names goes by the first."""
    terms, homes = {waits.NO_AGENT: LaneTerms()} if lanes else {}, dict[int, str]()
    for name, lane in lanes.items():
        home = homes.setdefault(id(lane), queue := waits.lane_queue(name))
        terms[queue] = lane.terms()._replace(same_as=None if home == queue else home)
    return terms


def _receivers(notify: Receiver | Mapping[str, Receiver] | None) -> dict[str, Receiver]:
    given = notify if isinstance(notify, Mapping) else {} if notify is None else {DEFAULT_RECEIVER: notify}
    for name, receiver in given.items():
        if receiver_names(name, "notify") != (name,) or name == BOARD:
            raise InvalidInput("notify", f"{shown(name)} cannot name a receiver. Use a word, such as ops.")
        if not callable(receiver):  # it is not shown, since it may be a URL with a secret
            raise InvalidInput(
                "notify", f"{name} is no receiver. Give an async function of an Entry, or Apprise(url)."
            )
    return dict(given)


def _routes(
    receivers: Mapping[str, Receiver], alerts: Sequence[str] | str | None
) -> dict[str, Sequence[str]]:
    """With no default receiver and no route of their own, alerts go to all, so that they reach someone."""
    default = [DEFAULT_RECEIVER] if DEFAULT_RECEIVER in receivers else []
    for name in (named := receiver_names(alerts, "alerts") if alerts else ()):
        if name not in receivers:
            raise InvalidInput(
                "alerts", f"no receiver is named {shown(name)}. There are: {', '.join(receivers) or 'none'}."
            )
    return {EntryKind.REPORT: default, EntryKind.ALERT: list(named or default or receivers)}


def _claiming(hosted: Mapping[str | None, Job], trait: str) -> set[str | None]:
    """The names of the agents that have this attribute, set to True."""
    return {name for name, agent in hosted.items() if getattr(agent, trait, False) is True}


def _mission_session(resolve: Callable[[str], str], mission: str) -> str:
    """This runs inside a tick, so a resolver that fails must not take the other series with it."""
    try:
        return label("session", resolve(mission)) or _DEFAULT.mission_session(mission)
    except Exception:
        log.exception("mission_session failed for %r, so the default session is woken", mission)
        return _DEFAULT.mission_session(mission)


def _limit(value: int | None, name: str) -> int | None:
    return None if value is None else whole(value, name, least=1)


async def _run_command(agents: Mapping[str | None, Job], command: Sequence[str], wake: Wake) -> str:
    """A scout's monitor sees what the host has named for its agent."""
    from ..process.children import run_monitor

    named = {name: getattr(agents.get(wake.agent), name, ()) for name in ("readable", "keep_env")}
    return await run_monitor(command, wake, **named)
