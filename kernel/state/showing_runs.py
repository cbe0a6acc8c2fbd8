"""Stored runs as callers see them: as snapshots, and as wakes."""

from typing import NamedTuple

from .. import codec
from ..model.budget import NANOS
from ..model.snapshots import Outcome, Run
from ..model.wake import Wake
from ..time.units import maybe_datetime, to_datetime
from . import waits
from .rows import DAMAGE, OPENING, NamedRunRow
from .runs import BACKFILL, FAILED, RunState, read_run
from .series import SeriesState

LONGEST_TITLE = 80


class Origin(NamedTuple):
    """What a run shows of its series."""

    n: int
    series_id: str
    name: str
    owner: str
    lane: str  # its queue
    title: str


def title_of(name: str, prompt: str) -> str:
    """A series' name, or else the start of its prompt on one line."""
    if name:
        return name
    line = " ".join(prompt[:OPENING].split())
    return line if len(line) <= LONGEST_TITLE else line[: LONGEST_TITLE - 1].rstrip() + "…"


def origin_of(series: SeriesState) -> Origin:
    title = title_of(series.name, series.prompt)
    return Origin(series.n, series.id, series.name, series.owner, series.spec.lane, title)


def run_of(origin: Origin, run: RunState) -> Run:
    n, series_id, name, owner, lane, title = origin
    return Run(
        series_id,
        name or None,
        f"{series_id}:{run.seq}",
        to_datetime(run.due),
        to_datetime(run.started),
        maybe_datetime(run.ended),
        Outcome(run.outcome),
        run.reason,
        run.reply,
        None if run.usd is None else run.usd / NANOS,
        run.tokens,
        run.steps,
        run.estimated,
        run.session,
        run.attempt,
        run.manual,
        to_datetime(run.first_due),
        to_datetime(run.last_due),
        run.count,
        f"{run.started}_{n}_{run.ordinal}",
        run.source or None,
        owner or None,
        None if lane == waits.NO_AGENT else waits.lane_name(lane),
        title or series_id,
    )


def wake_of(series: SeriesState, run: RunState) -> Wake:
    """Without its signals and findings."""
    spec = series.spec
    wake = Wake(
        series.id,
        f"{series.id}:{run.seq}",
        series.prompt,
        run.session or "",
        series.name or None,
        run.due,
        spec.tz,
        spec.target,
        series.session or None if spec.spawns else None,
        series.owner or None,
        series.mission or None,
        spec.shape,
        run.attempt,
        codec.loads(series.metadata) if series.metadata else {},
        run.context,
        series.last_reply if spec.carry_reply else None,
        spec.agent,
        spec.model,
        spec.cwd,
        spec.allow,
        spec.worktree,
        run.started,
    )
    wake.backfill = run.source == BACKFILL
    return wake


def recorded_run(row: NamedRunRow) -> Run:
    title = title_of(row.name, str(row.opening))
    origin = Origin(row.n, row.series_id, row.name, row.owner, str(row.lane), title)
    try:
        return run_of(origin, read_run(row))
    except DAMAGE:
        at = row.at
        lost = RunState(0, at, at, at, ordinal=row.ordinal, started=at, ended=at, outcome=FAILED)
        lost.reason, lost.reply = "this record is damaged; the reply shows it as stored", str(row.body)
        return run_of(origin, lost)
