"""Recovery, clock jumps and retention. Each does a bounded piece of work and says whether more is left."""

from ...kernel import lifecycle
from ...kernel.firing import Ending
from ...kernel.ports import Filter
from ...kernel.record import ACTIVE, PAUSED, read_run
from ...kernel.showing import DAMAGE
from ...kernel.timing import BIG_STEP_BACK
from ...kernel.values import EntryKind, Outcome
from . import history, mailroom, settling
from .books import ACCOUNT, Books, read_note
from .claiming import HOLD, STUCK
from .queries import NODE
from .tick import ASK_REWIND, ASK_STOP

BATCH = "batch:"  # note of a client's last commit
CLOCK = "clock"  # note whose `at` is, to the minute, when anything was last written
UPTIME = "uptime"
PAGE = 500


def recover(books: Books, me: str, *, shared: bool, patient: bool) -> bool:
    """Closes the runs of dead nodes as crashed.

    On a file store every other node is dead, since we hold the tick lock. On a shared store, one is
    once its lease has lapsed. While `patient`, a lapsed node may still renew: the store was away for all.
    """
    tx = books.tx
    tx.lock()
    alive = {me}
    for key, lapses, _ in tx.notes_under(NODE):
        if shared and (patient or lapses > tx.store_now):
            alive.add(key.removeprefix(NODE))
        elif key != NODE + me:
            books.drop_note(key)
    for key, _, body in tx.notes_under(mailroom.SENDING):
        if key.split(":")[1] not in alive:
            mailroom.return_unsent(books, key, read_note(key, body))
    rows = [row for node in tx.leases().keys() - alive for row in tx.leased(node, PAGE)]
    for row in rows:
        record = books.adopt(row)
        if record is None:
            books.set_aside(row)
            continue
        if record.lease is not None and record.running():
            ending = Ending(
                Outcome.CRASHED, "its process died during the run", called=record.rules.calls_agent
            )
            settling.close(books, record, record.lease, ending)
        else:
            history.release(record)
        books.save(record)
        books.stirred = True
    return bool(rows)


def boot(books: Books, after: int) -> int | None:
    rows = books.tx.find(Filter(boot=True), after, PAGE)
    for record in filter(None, map(books.adopt, rows)):
        if record.status == ACTIVE:
            due = record.due
            lifecycle.boot(record, books.now)
            if record.due != due:
                books.save(record)
                books.stirred = True
    return rows[-1][0] if len(rows) == PAGE else None


def watch_clock(books: Books) -> None:
    """Keeps the time of the last write, and asks for a rewind when the clock is far behind that."""
    last, _ = books.note(CLOCK) or (0, None)
    if books.now < last - BIG_STEP_BACK:
        books.put_note(ASK_REWIND, 0)
        books.stirred = True
    if books.wrote or books.now < last:
        books.put_note(CLOCK, None)


def rewind(books: Books) -> bool:
    asked = books.tx.notes([ASK_REWIND])
    if not asked:
        return False
    rows = books.tx.find(Filter(statuses=(ACTIVE, PAUSED)), int(asked[0][2]), PAGE // 5)
    for record in filter(None, map(books.adopt, rows)):
        on_record = [record.lease.due] if record.lease else []
        for row in books.tx.runs(record.n, None, books.settings.history_runs) if record.rows else ():
            try:
                run = read_run(row)
                on_record += () if run.manual else (run.due, run.last_due)
            except DAMAGE:
                continue
        lifecycle.rewind(record, on_record, books.now)
        books.save(record)
    if rows:
        books.put_note(ASK_REWIND, rows[-1][0])
    else:
        books.drop_note(ASK_REWIND)
        mailroom.rewind(books)
        for key, until, body in books.tx.notes_under(HOLD):
            books.put_note(key, read_note(key, body), min(until, books.now + mailroom.HOLD_FOR))
    books.stirred = True
    return bool(rows)


def horizon(books: Books, elapsed: int) -> int:
    """The time before which history has expired, given `elapsed` more running time.

    Something is old only when the store has also been running for that long since, so a jump of the
    wall clock prunes nothing. Marks pair that running time with the wall time.
    """
    age, now = books.settings.history_age, books.now
    last, kept = books.note(UPTIME) or (now, None)
    uptime: int = kept[0] if kept else 0
    marks: list[list[int]] = kept[1] if kept else []
    uptime += max(min(elapsed, now - last), 0)
    if not marks or uptime - marks[-1][0] >= age // 120:
        marks.append([uptime, now])
    while len(marks) > 1 and marks[1][0] <= uptime - age:
        del marks[0]
    books.put_note(UPTIME, [uptime, marks])
    return min(now - age, *(wall for _, wall in marks)) if marks[0][0] <= uptime - age else 0


def prune(books: Books, before: int) -> bool:
    tx, changes = books.tx, books.changes
    expired = tx.find(Filter(finished_before=before), 0, PAGE // 25, wait=False)
    for row in expired:
        record = books.adopt(row)
        if record and (record.node or record.queued or record.retry or (record.last_run_at or 0) >= before):
            record.finished_at = books.now  # someone has run it by hand since
            books.save_definition(record)
        else:
            books.drop(row[0], row[2])
    changes.drop_runs += tx.old_runs(before, PAGE)
    tx.lock()
    if not books.settings.collects_reports:
        for kind in (EntryKind.REPORT, EntryKind.ALERT):
            changes.drop_inbox += [row[0] for row in tx.entries([kind.value], limit=PAGE) if row[5] < before]
    changes.drop_notes += tx.old_notes((BATCH, STUCK, HOLD, ASK_STOP), before, PAGE)
    for key, _, body in tx.notes(tx.old_notes([ACCOUNT + "series:"], before, PAGE // 25)):
        account = read_note(key, body)
        if account["daily"] or account["total"] or tx.count(Filter(id=key.rpartition(":")[2]), 1):
            changes.notes.append((key, books.now, body))  # its series, or its ceilings, may still be needed
        else:
            changes.drop_notes.append(key)
    return bool(expired or changes)
