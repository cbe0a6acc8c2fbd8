"""The policy of one scheduler, as the rules need it. Times are microseconds."""

from collections.abc import Callable, Collection, Mapping, Sequence

from attrs import Factory, frozen

from .model.lane import LaneTerms
from .time.units import DAY, SECOND


@frozen(kw_only=True)
class Settings:
    max_concurrent_runs: int = 100
    max_runs_per_owner: int | None = 10
    max_steps: int | None = 200
    max_unmetered_calls: int | None = 300
    max_waiting_entries: int = 10_000
    max_unread: int = 1_000_000  # reports, and as many alerts
    max_series_per_owner: int = 50
    max_depth: int = 3
    history_runs: int = 100
    history_age: int = 30 * DAY
    interrupt_grace: int = 5 * SECOND
    shutdown_grace: int = 10 * SECOND
    fires: bool = False  # only a scheduler that fires trims history, since others may have other limits
    lanes: Mapping[str, LaneTerms] = Factory(dict)  # those that it takes runs from, by queue
    idempotent: Collection[str | None] = ()  # the agents that ignore a key that they have seen
    has_sessions: bool = False
    keeps_transcripts: bool = False  # its sessions are transcripts in the store
    receivers: Collection[str] = ()
    routes: Mapping[str, Sequence[str]] = Factory(
        dict
    )  # by kind of entry: where those go that name no receiver
    mission_session: Callable[[str], str] = "mission:{}".format
