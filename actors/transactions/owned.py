"""What an owner's handle does that needs a rule of `rules.requests`. The check and the change are one transaction."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from attrs import evolve

from ...kernel.errors import Conflict, InvalidInput, NotFound, shown
from ...kernel.model.budget import DAILY
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Backfill, LogLine, Run, SentSignal, Series
from ...kernel.model.terms import Terms
from ...kernel.rules import chains, requests, trust
from ...kernel.rules.requests import Facts, Requester
from ...kernel.rules.trust import Author
from ...kernel.state import notes
from ...kernel.state.accounts import OWNER, STORE
from ...kernel.state.logs import Position
from ...kernel.state.spec import definition_of
from ...kernel.state.terms import stored_terms, terms_from
from ...kernel.time.units import to_datetime
from . import backfills, budgets, commands, declare, logs, queries, sessions, signals
from .lookup import Reference, look_up, look_up_run, readable
from .work import UnitOfWork


class Asking(NamedTuple):
    """One call of a handle."""

    requester: Requester  # as the host described it
    author: Author  # which says what run, if any, the call comes from


def requester_of(work: UnitOfWork, asking: Asking) -> Requester:
    if (run := queries.enclosing_run(work, asking.author)) is None:
        return asking.requester
    if run.series.broken:
        raise Conflict("This run's series is broken or destroyed, so what the run may do is not known.")
    note = work.notes.get(notes.TERMS, run.series.id)
    return asking.requester.inside(run, terms_from(note.value) if note else Terms())


def _facts(work: UnitOfWork, owner: str, *schedules: Schedule, session: str | None = None) -> Facts:
    """Only what a request about these schedules, or this session, needs is read."""
    named = set(filter(None, [session, *(each.session for each in schedules)]))
    shared = {each for each in named if sessions.is_shared(work, each, owner)}
    own = {each for each in named - shared if sessions.is_in(work, each, owner)}
    facts = Facts(now=to_datetime(work.now), settings=work.settings, own_sessions=own, shared_sessions=shared)
    if not any(each.daily_budget for each in schedules):
        return facts
    owners, stores = (budgets.balance(work, Reference(scope)).daily for scope in (OWNER + owner, STORE))
    return evolve(facts, owners_daily=owners, stores_daily=stores)


def admit(work: UnitOfWork, asking: Asking, schedules: Sequence[Schedule]) -> list[Schedule]:
    """The schedules as they would be stored, if they may be declared."""
    requester = requester_of(work, asking)
    stored = [requester.inherit(schedule) for schedule in schedules]
    for schedule in stored:
        holder = _own_holder(work, schedule)
        if holder and requests.is_open(holder) and not holder.broken:
            facts = _facts(work, requester.owner, holder.schedule, schedule)
            requests.check_edit(holder, schedule, requester, facts)
        else:
            requests.check_new(schedule, requester, _facts(work, requester.owner, schedule))
    return stored


def add(work: UnitOfWork, asking: Asking, schedule: Schedule, name_from: str | None = None) -> Series:
    """A spent series is not revived: it gives its name to a new one. So does the series with the id `name_from`."""
    stored = requester_of(work, asking).inherit(schedule)
    if (holder := _own_holder(work, stored)) and not holder.broken:
        repeated = definition_of(holder.schedule).same_as(definition_of(stored))
        if holder.id == name_from or not (repeated or requests.is_open(holder)):
            declare.free_name(work, readable(work, look_up(work, Reference(holder.id))))
            work.flush()
    [series] = declare.declare(work, admit(work, asking, [schedule]), asking.author)
    return _bound_by_terms(work, asking, series)


def add_many(work: UnitOfWork, asking: Asking, schedules: Sequence[Schedule]) -> list[Series]:
    if len(schedules) > (most := work.settings.max_series_per_owner):
        raise InvalidInput("schedules", f"there are {len(schedules):,}, and an owner may have {most:,}.")
    added = {}
    for index in chains.in_order(schedules):
        added[index] = add(work, asking, schedules[index])
        work.flush()  # the next may have the same name
    return [added[index] for index in sorted(added)]


def _own_holder(work: UnitOfWork, schedule: Schedule) -> Series | None:
    """The series that has its name, unless the host made that. `declare` refuses the name of one of those."""
    holder = queries.named(work, schedule.name or "", schedule.owner or "")
    return holder if holder and holder.lineage is not None else None


def _bound_by_terms(work: UnitOfWork, asking: Asking, series: Series) -> Series:
    """Its runs may ask for no more than whoever last wrote it."""
    work.notes.put(notes.TERMS, series.id, stored_terms(requester_of(work, asking).terms))
    return series


def update(
    work: UnitOfWork, asking: Asking, reference: Reference, change: Callable[[Schedule, Requester], Schedule]
) -> Series:
    requester, state = requester_of(work, asking), readable(work, look_up(work, reference))
    series = queries.show(work, state)
    new = change(series.schedule, requester)
    facts, today = (
        _facts(work, requester.owner, series.schedule, new),
        work.accounts.own(state).ledger.spent(DAILY),
    )
    requests.check_edit(series, new, requester, evolve(facts, runs_today=today.runs))
    updated = declare.update(work, reference, new)
    return _bound_by_terms(work, asking, updated) if requests.steers(series.schedule, new) else updated


def run_now(work: UnitOfWork, asking: Asking, reference: Reference, context: str | None) -> str:
    requester, state = requester_of(work, asking), readable(work, look_up(work, reference))
    series = queries.show(work, state)
    requests.check_extra_run(series, requester, _facts(work, requester.owner, series.schedule))
    if any(run.context != context for run in state.queued or ()):
        raise Conflict(f"{series.id} already has an extra run waiting. Ask again when that has ended.")
    return commands.run_now(work, reference, context)


def backfill(
    work: UnitOfWork,
    asking: Asking,
    request: backfills.Request,
    step: Callable[[UnitOfWork, backfills.Request], Backfill],
) -> Backfill:
    """`step` plans it or starts it. Its runs keep the floor as they go, so it may be asked for at any moment."""
    requester = requester_of(work, asking)
    series = evolve(queries.get(work, request.reference), last_run_at=None, last_outcome=None)
    requests.check_extra_run(series, requester, _facts(work, requester.owner, series.schedule))
    return step(work, request)


def signal(
    work: UnitOfWork, asking: Asking, name: str, payload: object, signal_id: str | int | None
) -> SentSignal:
    if asking.author.run_key is not None:
        raise Conflict("A scheduled run cannot send signals, since it could then give its own approvals.")
    return signals.send(
        work, name, payload, owner=asking.requester.owner, signal_id=signal_id, from_owner=True
    )


def destroy(work: UnitOfWork, reference: Reference) -> None:
    trust.check_destroy(look_up(work, reference).id, reference.author)
    commands.destroy(work, reference)


def read_log(
    work: UnitOfWork, asking: Asking, reference: Reference, after: Position
) -> tuple[Run, list[LogLine]]:
    requester, (row, _) = requester_of(work, asking), look_up_run(work, reference)
    series = queries.show_row(work, row)
    requests.check_reach(series, requester, _facts(work, requester.owner, series.schedule), "read its log")
    return logs.read(work, reference, after)


def check_session(work: UnitOfWork, asking: Asking, session: str) -> None:
    requester = requester_of(work, asking)
    requests.check_session(session, requester, _facts(work, requester.owner, session=session))


def check_cursor(work: UnitOfWork, owner: str, cursor: str, n: int) -> None:
    """`n` is the number of the series that the cursor points into."""
    if not any(row.owner == owner for row in work.tx.series([n])):
        raise NotFound(
            f"Nothing has the cursor {shown(cursor)}. If its series is gone, start from the first page."
        )
