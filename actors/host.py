"""What the host has plugged in."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence

from attrs import Factory, frozen

from ..kernel.model.wake import Agent
from ..kernel.ports import CommandRunner, Monitor, Receiver, SessionStates, SessionStore, Store
from ..kernel.settings import Settings
from .clock import Clock

DEFAULT_RECEIVER, BOARD = "default", "task board"

log = logging.getLogger("wakeful")


def log_alerts(alerts: Iterable[str]) -> None:
    """They quote agents and files, so control characters are escaped."""
    for text in alerts:
        log.warning("%s", text if text.isprintable() else text.encode("unicode_escape").decode())


Listener = Callable[[Callable[[], None]], Awaitable[None]]


@frozen(kw_only=True)
class Host:
    """All that one scheduler is given: its store, settings and clock, and the host's own code."""

    store: Store
    settings: Settings = Factory(Settings)
    clock: Clock = Factory(Clock)
    agents: Mapping[str | None, Agent] = Factory(dict)  # by name, with None for the default
    fencing: Collection[str | None] = ()  # the agents that run a scout behind a fence
    sessions: SessionStore | None = (
        None  # None also if they are transcripts in the store, which a tick writes
    )
    session_states: SessionStates | None = None  # for either kind
    monitors: Mapping[str, Monitor] = Factory(dict)
    run_command: CommandRunner | None = None
    receivers: Mapping[str, Receiver] = Factory(dict)  # by name, the task board's too
    listeners: Sequence[Listener] = ()  # each runs for good, and calls its argument when the store changes
    forgetters: Sequence[object] = ()  # the session store and the agents as the host gave them, for `purge`
    on_resist: Callable[[list[str]], object] | None = None
