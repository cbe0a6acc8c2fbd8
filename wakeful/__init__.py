"""Wakes AI agents on cron, interval and one-shot schedules from inside an async server.

This module holds the public names and nothing else. Behind it:

    kernel     values, rules and ports, with no I/O
    actors     the running system, on asyncio or trio
    adapters   stores, sessions, agents, the tool, the CLI and the dashboard
    testing    a virtual clock and contract suites
"""

from .actors.clock import Clock
from .actors.scheduler import Scheduler
from .actors.turns import Turn
from .adapters.hosting.opening import open_scheduler
from .adapters.tool import ScheduleTool, ToolResult
from .kernel.budget import Budget
from .kernel.errors import (
    AgentFailed,
    Conflict,
    InvalidInput,
    NotFound,
    OverBudget,
    RunEnded,
    SessionBusy,
    StoreError,
    StoreUnavailable,
    WakefulError,
)
from .kernel.ports import SessionState, SessionStore, Store
from .kernel.schedule import Mode, Priority, Schedule, Shape, Target
from .kernel.triggers import Cron, Every, Heartbeat, Once
from .kernel.values import Balance, Entry, EntryKind, Event, Health, Outcome, Run, Series, Status
from .kernel.wake import Agent, Result, RetryLater, Wake

__all__ = [
    "Agent",
    "AgentFailed",
    "Balance",
    "Budget",
    "Clock",
    "Conflict",
    "Cron",
    "Entry",
    "EntryKind",
    "Event",
    "Every",
    "Health",
    "Heartbeat",
    "InvalidInput",
    "Mode",
    "NotFound",
    "Once",
    "Outcome",
    "OverBudget",
    "Priority",
    "Result",
    "RetryLater",
    "Run",
    "RunEnded",
    "Schedule",
    "ScheduleTool",
    "Scheduler",
    "Series",
    "SessionBusy",
    "SessionState",
    "SessionStore",
    "Shape",
    "Status",
    "Store",
    "StoreError",
    "StoreUnavailable",
    "Target",
    "ToolResult",
    "Turn",
    "Wake",
    "WakefulError",
    "open_scheduler",
]
