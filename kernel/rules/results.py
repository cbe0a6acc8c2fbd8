"""What rules are told about an attempt, and what they give back to be written."""

from attrs import define

from ..model.snapshots import EntryKind
from ..state.entries import Notice
from ..state.runs import RunState
from ..state.series import SeriesState


@define(weakref_slot=False)
class Ending:
    """How an attempt went."""

    outcome: str
    reason: str | None = None
    reply: str | None = None
    called: bool = False  # the agent was reached, so money may have been spent
    spent_nothing: bool = False  # and yet it is known that none was
    unmetered: bool = False  # or it is known that more may have been spent than was reported
    remarks: str | None = None  # from `Wake.remark`
    reported: bool = False
    completes: bool = False
    child: str | None = None  # a session in which the work goes on
    prompt: str | None = None  # as its session got it, if the store keeps transcripts
    baseline: str | None = None  # the monitor's output
    retry_after: int | None = None  # nothing was started; try again after this long
    postponed: bool = False  # it was the agent that said so
    keeps_turn: bool = False  # and keep its session's turn meanwhile
    cut_short: bool = False  # by a shutdown or a lost node lease, through no fault of the agent
    resisting: bool = False  # its task is still alive
    at: int | None = None  # on the monotonic clock, since a store that is away may hear of it much later


@define(weakref_slot=False)
class Settlement:
    """What has to be written for one series, besides its own state and the accounts."""

    ended: tuple[RunState, ...] = ()  # records for its history, each of which is also an event
    notices: tuple[Notice, ...] = ()
    amended: RunState | None = None  # a record that has changed, with no news in it
    closes: tuple[str, ...] = ()  # the topics of alerts whose cause has ended
    links: tuple[tuple[str, RunState], ...] = ()  # runs that others follow, each with its result
    used_up: tuple[tuple[str, int], ...] = ()  # the scopes of ceilings that have no room, and when those lift
    stop: str | None = None  # why the run in progress must stop

    def alert(
        self, series: SeriesState, cause: str, text: str, run: RunState | None = None, topic: str = ""
    ) -> None:
        """It is the operator's, so it is for no session."""
        self.add(Notice(EntryKind.ALERT, text, cause, series.key(run) if run else None, topic=topic))

    def add(self, notice: Notice | None) -> None:
        if notice is not None:
            self.notices += (notice,)
