"""Wakes AI agents on cron, interval and one-shot schedules from inside an async server.

This module holds the public names and nothing else. Behind it:

    kernel     values, rules and ports, with no I/O
    actors     the running system, on asyncio or trio
    adapters   stores, sessions, agents, the tool, the CLI and the dashboard
    testing    a virtual clock and contract suites
"""

from .actors.api.inbox import Cleared
from .actors.api.owner import OwnerHandle
from .actors.api.scheduler import Scheduler
from .actors.api.turns import Turn
from .actors.clock import Clock
from .adapters.hosting.opening import open_scheduler
from .adapters.tool import ScheduleTool, ToolResult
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
    Undeliverable,
    WakefulError,
)
from .kernel.model.budget import Budget
from .kernel.model.erasure import Erasure, Forgetter, Purged
from .kernel.model.lane import Lane
from .kernel.model.schedule import Mode, Overlap, Priority, Schedule, Shape, Target
from .kernel.model.snapshots import (
    Backfill,
    Balance,
    Condition,
    Entry,
    EntryKind,
    Event,
    Health,
    LaneHealth,
    Level,
    LogLine,
    Outcome,
    ReceiverHealth,
    Run,
    RunLimit,
    SentSignal,
    Series,
    SeriesHealth,
    Status,
    Trouble,
)
from .kernel.model.wake import Agent, Result, RetryLater, Signal, Wake
from .kernel.model.webhook import Webhook
from .kernel.ports import SessionState, SessionStore, Store
from .kernel.rules.routines import AppliedRoutine
from .kernel.time.listeners import After, OnSignal
from .kernel.time.triggers import AnyOf, Calendar, Cron, Every, Heartbeat, Once

__all__ = [
    "After",
    "Agent",
    "AgentFailed",
    "AnyOf",
    "AppliedRoutine",
    "Backfill",
    "Balance",
    "Budget",
    "Calendar",
    "Cleared",
    "Clock",
    "Condition",
    "Conflict",
    "Cron",
    "Entry",
    "EntryKind",
    "Erasure",
    "Event",
    "Every",
    "Forgetter",
    "Health",
    "Heartbeat",
    "InvalidInput",
    "Lane",
    "LaneHealth",
    "Level",
    "LogLine",
    "Mode",
    "NotFound",
    "OnSignal",
    "Once",
    "Outcome",
    "OverBudget",
    "Overlap",
    "OwnerHandle",
    "Priority",
    "Purged",
    "ReceiverHealth",
    "Result",
    "RetryLater",
    "Run",
    "RunEnded",
    "RunLimit",
    "Schedule",
    "ScheduleTool",
    "Scheduler",
    "SentSignal",
    "Series",
    "SeriesHealth",
    "SessionBusy",
    "SessionState",
    "SessionStore",
    "Shape",
    "Signal",
    "Status",
    "Store",
    "StoreError",
    "StoreUnavailable",
    "Target",
    "ToolResult",
    "Trouble",
    "Turn",
    "Undeliverable",
    "Wake",
    "WakefulError",
    "Webhook",
    "open_scheduler",
]
