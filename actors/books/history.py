"""Putting occurrences that did not run on record, and the steps that claiming and settling share."""

from ...kernel import firing, ledger, lifecycle, timing
from ...kernel.ledger import Refusal
from ...kernel.record import ACTIVE, Occurrence, Record
from ...kernel.values import Outcome
from .books import Books


def due_occurrence(record: Record, now: int) -> tuple[Occurrence, int | None]:
    """The one occurrence that stands for all that are due, and the due time after them."""
    assert record.due is not None
    latest, count, after = timing.missed(record, now)
    return Occurrence(record.seq + 1, latest, record.due, latest, count), after


def absorb(books: Books, record: Record, run: Occurrence) -> None:
    """Lets a retried occurrence stand for those that fell due while it waited.

    If another record lies between, they are skipped instead, so that no two records' spans overlap.
    """
    now = books.now
    if run.seq != record.seq:
        return _skip_due(books, record, now, "an earlier occurrence was waiting to be tried again")
    latest, count, after = timing.missed(record, now)
    run.last_due, run.count = latest, min(run.count + count, timing.MAX_COUNT)
    timing.set_due(record, timing.after_firing(record, latest, after, now))


def defer(books: Books, record: Record, until: int, reason: str = firing.OVERLAP) -> None:
    """Skips what fell due by `until` and cannot start. A one-shot or a retry waits instead."""
    recurring = record.status == ACTIVE and not record.rules.once and record.retry is None
    if recurring and record.fire_at is not None and record.fire_at <= until:
        _skip_due(books, record, until, reason)


def _skip_due(books: Books, record: Record, until: int, reason: str) -> None:
    run, after = due_occurrence(record, until)
    record.seq = run.seq
    timing.set_due(record, after)
    skip(books, record, run, reason)


def skip(books: Books, record: Record, run: Occurrence, reason: str) -> None:
    run.outcome, run.reason = Outcome.SKIPPED, reason
    run.started = run.ended = books.now
    if run.ordinal:  # an earlier attempt has a record, which this one replaces
        books.put_run(record.n, run)
        firing.note_outcome(record, run, books.now)
    else:
        run.usd = 0
        put_folded(books, record, run, after=record.rows)
    books.tell("ended", record, run)
    lifecycle.finish_if_spent(record, books.now)


def put_folded(books: Books, record: Record, run: Occurrence, *, after: int) -> bool:
    """Writes a run that did no work. True if it joined the record `after`, which has the same reason."""
    fold = record.fold
    joined = fold is not None and fold[0] == after and fold[1] == run.reason and not run.manual
    if joined:
        assert fold is not None
        run.ordinal, run.first_due, run.count = after, fold[2], fold[3] + run.count
        record.recent = record.recent[:-1]
    elif not run.ordinal:
        run.ordinal = books.next_ordinal(record)
    record.fold = None if run.manual else [run.ordinal, run.reason, run.first_due, run.count]
    firing.note_outcome(record, run, books.now)
    books.put_run(record.n, run)
    return joined


def release(record: Record) -> None:
    """Frees the lease, and the session's turn with it."""
    record.lease, record.node, record.turn, record.wait_until = None, "", "", 0


def ceiling_alert(books: Books, record: Record, refusal: Refusal) -> str:
    """Raises the day's one alert for a ceiling, and returns the ceiling's name."""
    account, ceiling, _ = refusal
    name = account.describe(ceiling).replace(f"series {record.id}'s", "its own")
    if ledger.first_today(account, ceiling.slot):
        back = "at 00:00 UTC, or when it is raised" if ceiling.slot < ledger.TOTAL else "when it is raised"
        text = f"{record.label()} is stopped by {name}. Runs that draw on it start again {back}."
        books.alert(record, "ceiling", text)
    return name
