"""What the host has plugged in."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence

from attrs import Factory, frozen

from ..kernel.ports import CommandRunner, Monitor, Receiver, SessionStore, Store
from ..kernel.settings import Settings
from ..kernel.wake import Agent
from .clock import Clock

log = logging.getLogger("wakeful")

Listener = Callable[[Callable[[], None]], Awaitable[None]]


@frozen(kw_only=True)
class Host:
    store: Store
    settings: Settings = Factory(Settings)
    clock: Clock = Factory(Clock)
    agent: Agent | None = None
    fences: bool = False  # the agent runs a scout behind a fence
    sessions: SessionStore | None = None
    monitors: Mapping[str, Monitor] = Factory(dict)
    run_command: CommandRunner | None = None
    notify: Receiver | None = None
    board: Receiver | None = None
    listeners: Sequence[Listener] = ()  # each runs for good, and calls its argument when the store changes
    on_resist: Callable[[list[str]], object] | None = None
