"""What actors send back: spend, outcomes and news of leases.

Each function checks that the lease is still the sender's, so a late message changes nothing but the ledger.
"""

from operator import add

from ...kernel import firing, ledger, lifecycle
from ...kernel.firing import FAILURES, SUCCESSES, Ending
from ...kernel.record import ACTIVE, ARCHIVED, CRASHED, DESTROYED, OK, SILENT, Occurrence, Record, read_run
from ...kernel.schedule import Target
from ...kernel.times import MINUTE, local_text
from ...kernel.values import EntryKind, Outcome
from . import history
from .books import Books
from .claiming import Claim, Probe

LONG_POSTPONEMENT = 10 * MINUTE
ENDED = "the run has ended"

_PLAIN = {outcome: str(outcome) for outcome in Outcome}


def _own_lease(books: Books, claim: Claim) -> tuple[Record, Occurrence] | None:
    record = books.records.get(claim.n)
    if record is None or (lease := record.lease) is None or not record.node:
        return None
    return (record, lease) if lease.seq == claim.seq and lease.attempt == claim.attempt else None


def spend(books: Books, claim: Claim, amounts: tuple[int | None, int | None]) -> str | None:
    """Books one step. Returns why the run must stop, if it must."""
    usd, tokens = amounts
    step = (usd or 0, tokens or 0, 1, 0)
    record = books.records.get(claim.n)
    accounts = books.accounts(record, claim.scopes)
    ledger.charge(accounts, *step[:3])
    if record is None:
        return ENDED
    books.save(record)
    if (run := _run_of(books, record, claim)) is None:
        return ENDED
    if usd is not None:
        run.usd, run.priced = (run.usd or 0) + usd, True
    if tokens is not None:
        run.tokens = (run.tokens or 0) + tokens
    run.steps += 1
    if run.ended is not None:
        books.put_run(record.n, run)
    if run.ended is not None or run.attempt != claim.attempt:
        return ENDED
    assert run.reserved is not None
    used = list(map(min, run.reserved, step))
    ledger.reserve(accounts, used, -1)
    run.reserved = [held - part for held, part in zip(run.reserved, used, strict=True)]
    if (refusal := ledger.reached(accounts)) is not None:
        return f"it reached {history.ceiling_alert(books, record, refusal)}"
    ceiling = firing.run_ceiling(record, run, books.settings)
    return ceiling and f"it reached {ceiling}"


def _run_of(books: Books, record: Record, claim: Claim) -> Occurrence | None:
    for run in (record.lease, record.retry):
        if run is not None and run.seq == claim.seq:
            return run
    books.flush()
    books.save(record)
    runs = map(read_run, books.tx.runs(record.n, claim.ordinal + 1, 1))
    return next((run for run in runs if run.seq == claim.seq), None)


def rename_child(books: Books, claim: Claim, session: str) -> None:
    if held := _own_lease(books, claim):
        held[1].session = session
        books.save(held[0])


def settle(books: Books, claim: Claim, ending: Ending) -> None:
    if (held := _own_lease(books, claim)) is None:
        return
    record, run = held
    if run.ended is None:
        close(books, record, run, ending)
    else:  # it was closed while it resisted, and has ended at last
        history.defer(books, record, _ended_at(books, ending) - 1)
        history.release(record)
    books.save(record)


def _ended_at(books: Books, ending: Ending) -> int:
    return books.now if ending.at is None else books.now - (books.monotonic - ending.at)


def probed(books: Books, probe: Probe, live: bool) -> None:
    record = books.records.get(probe.n)
    if record is None or record.node or record.lease is None or record.lease.seq != probe.seq:
        return
    if not live:
        history.release(record)
    else:
        history.defer(books, record, books.now)
        if not record.queued and record.retry is None and not record.rules.once:
            record.wait_until = 0
    books.save(record)


def close(books: Books, record: Record, run: Occurrence, ending: Ending) -> None:
    """Ends an attempt: its money, its record, its retry or its consequences, and then its lease."""
    now, outcome = _ended_at(books, ending), _PLAIN[ending.outcome]
    run.ended, run.outcome = now if now > run.started else run.started, outcome
    run.reason, run.reply = ending.reason, ending.reply
    if record.rules.spends or ending.called or any(run.reserved or ()):
        _close_accounts(books, record, run, ending)

    finished = record.status == ARCHIVED or record.status == DESTROYED
    delay = None if outcome == OK or finished else firing.retry_delay(record, run, ending, books.settings)
    if delay is None and not ending.called and run.tries == 1:
        run.usd = run.usd or 0  # no agent was called, so the cost is known
    if delay is not None:
        _retry(books, record, run, ending, now + delay)
    elif outcome == SILENT and not ending.called and run.ordinal == record.rows:
        run.session = None
        record.rows -= history.put_folded(books, record, run, after=run.ordinal - 1)
    else:
        books.put_run(record.n, run)
        firing.note_outcome(record, run, now)
    if delay is None and record.status != DESTROYED:
        _follow_up(books, record, run, ending)
    if books.events is not None:
        books.tell("ended", record, run)

    if outcome != CRASHED and record.fire_at is not None and record.fire_at < now:
        history.defer(books, record, now - 1)  # it fell due while every slot was taken
    turn = record.turn
    if ending.resisting or (
        books.settings.has_sessions and (ending.child or (run.child and outcome == CRASHED))
    ):
        run.stale_at = run.started + max(3 * firing.gap_after(record, run), record.rules.timeout)
        if not ending.resisting:
            run.session, record.node, record.turn = ending.child or run.session, "", ""
    else:
        history.release(record)
        if ending.keeps_turn and delay is not None and (record.status == ACTIVE or run.manual):
            record.turn = turn
    if record.due is None:
        lifecycle.finish_if_spent(record, now)


def _close_accounts(books: Books, record: Record, run: Occurrence, ending: Ending) -> None:
    reserved, run.reserved = run.reserved, None
    assert reserved is not None
    accounts = books.accounts(record, run.scopes)
    ledger.reserve(accounts, reserved, -1)
    if not ending.called:
        return
    ledger.count_run(accounts)
    crashed = ending.outcome == CRASHED
    if crashed or not run.priced:  # its cost is unknown, so it is taken to have used what it reserved
        usd, tokens, steps, _ = reserved
        if run.steps and not crashed:
            tokens = steps = 0
        if usd or tokens or steps:
            ledger.charge(accounts, usd, tokens, steps)
            run.estimated, run.guessed = True, list(map(add, run.guessed or (0, 0, 0), (usd, tokens, steps)))
            run.usd = (run.usd or 0) + usd if usd else run.usd
            run.tokens = (run.tokens or 0) + tokens if tokens else run.tokens
            run.steps += steps
        if not usd and not run.priced:
            accounts[0].book[ledger.UNMETERED] += 1
            for account in accounts[1:]:
                if not account.scope.startswith("series:"):  # a parent's cap is for its own calls
                    account.book[ledger.UNMETERED] += 1
    if run.priced or (run.steps and not run.estimated):
        record.estimate = [run.usd, run.tokens, run.steps]
    if (
        run.steps
        and ending.outcome is Outcome.OVER_BUDGET
        and (ceiling := firing.run_ceiling(record, run, books.settings))
    ):
        if ledger.first_today(accounts[0], ledger.DATE):
            books.alert(
                record, "ceiling", f"{record.label()} was interrupted at {ceiling}.", key=record.key(run)
            )


def _retry(books: Books, record: Record, run: Occurrence, ending: Ending, at: int) -> None:
    record.retry, record.retry_at = run, at
    books.put_run(record.n, run)
    if ending.retry_after is not None:
        run.tries -= 1
        if at - run.due >= LONG_POSTPONEMENT and not record.alarm and not ending.cut_short:
            record.alarm = "postponed"
            text = f"{record.label()} is postponed until {local_text(at, record.rules.tz)}: {run.reason}"
            books.alert(record, "postponed", text, key=record.key(run))


def _follow_up(books: Books, record: Record, run: Occurrence, ending: Ending) -> None:
    """The reports and alerts that a final outcome calls for."""
    rules, outcome = record.rules, ending.outcome
    if outcome in SUCCESSES:
        if ending.baseline is not None:
            record.baseline = ending.baseline
        if run.reply and outcome == OK:
            record.last_reply = run.reply if rules.carry_reply else None
            in_session = rules.target is Target.RESUME and rules.calls_agent
            if ending.reported or rules.heartbeat or not in_session:
                record.reports = True
                parent = "" if in_session else record.session
                books.post(EntryKind.REPORT, record, parent, run.ordinal, text=run.reply, key=record.key(run))
        if record.alarm:
            if record.alarm == "failing":
                books.alert(record, "recovered", f"{record.label()} works again.", key=record.key(run))
            record.alarm = ""
        if ending.completes and record.status != ARCHIVED:
            record.due = record.fire_at = None
    elif outcome == CRASHED:
        if record.alarm != "crashed":
            record.alarm = record.alarm if record.alarm == "failing" else "crashed"
            books.alert(record, "crashed", f"{record.label()} crashed: {run.reason}.", key=record.key(run))
    elif outcome in FAILURES and record.alarm != "failing":
        record.alarm = "failing"
        books.alert(record, "failing", f"{record.label()} is failing: {run.reason}", key=record.key(run))
