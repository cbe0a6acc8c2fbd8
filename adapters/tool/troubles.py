"""What has gone wrong with an owner's series, for `list` to tell the model."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import takewhile

from attrs import frozen

from ...actors.api.owner import OwnerHandle
from ...kernel.model.snapshots import Condition, Outcome, Run, Series, Status

RECENTLY = timedelta(days=7)

_FINE = (Outcome.OK, Outcome.SILENT)


@frozen
class Trouble:
    """A series whose latest runs gave no answer."""

    series: Series
    run: Run  # the last of them
    streak: int  # how many there are in a row, among the series' recent outcomes

    @property
    def failing(self) -> bool:
        return self.series.health.state is Condition.FAILING


async def failing(own: OwnerHandle, unfinished: Iterable[Series]) -> dict[str, Trouble]:
    """By series id."""
    found = [await _trouble(own, series) for series in unfinished]
    return {each.series.id: each for each in found if each}


async def ended_badly(own: OwnerHandle, search: str | None, now: datetime) -> list[Trouble]:
    """The series that lately finished without an answer from their last run, latest first."""
    since = now - RECENTLY
    finished = await own.list(status=Status.COMPLETED, search=search)
    found = [await _trouble(own, series) for series in finished]
    return sorted((each for each in found if each and _ended(each) >= since), key=_ended, reverse=True)


def _ended(trouble: Trouble) -> datetime:
    return trouble.run.ended_at or trouble.run.started_at


async def _trouble(own: OwnerHandle, series: Series) -> Trouble | None:
    since_answer = takewhile(lambda outcome: outcome not in _FINE, reversed(series.recent))
    outcomes = [outcome for outcome in since_answer if outcome is not Outcome.RUNNING]
    if series.retrying:  # which has no final outcome yet
        run = await own.run(series.retrying)
        return Trouble(series, run, run.attempt)
    # A failure says more than the skips of the back-off that follows it.
    bad = [outcome for outcome in outcomes if outcome is not Outcome.SKIPPED] or outcomes
    if not bad:
        return None
    runs = await own.runs(series, limit=len(series.recent))
    return next((Trouble(series, run, len(bad)) for run in runs if run.outcome is bad[0]), None)
