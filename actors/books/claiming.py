"""Turning due series into runs. The series advances here, before anything is delivered."""

from collections.abc import Sequence
from operator import itemgetter

from attrs import Factory, define

from ...kernel import codec, firing, ledger, lifecycle, timing
from ...kernel.ledger import Account, Refusal
from ...kernel.ports import Row
from ...kernel.record import ACTIVE, ROOM_GATE, RUNNING, TURN_GATE, Occurrence, Record
from ...kernel.rules import Rules
from ...kernel.schedule import Mode
from ...kernel.showing import DAMAGE
from ...kernel.times import DAY, SECOND
from ...kernel.values import EntryKind, Outcome
from ...kernel.wake import Wake
from . import history
from .books import Books, Poisoned

HOLD = "turn:"  # note of a host's own turn in a session; `at` is when it lapses
STUCK = "stuck:"  # note of a one-shot that waits for a ceiling, by scope
RECHECK = 10 * SECOND


@define(weakref_slot=False)
class Claim:
    """A committed attempt, for an actor to carry out."""

    n: int
    seq: int
    attempt: int
    ordinal: int
    scopes: list[str] | None
    rules: Rules
    key: str
    manual: bool
    baseline: str


@define
class Probe:
    """A lease that names a session, about which the session store must be asked."""

    n: int
    seq: int
    session: str
    scopes: None = None


@define
class Round:
    """One pass over the candidates."""

    books: Books
    node: str
    free: int
    claims: list[tuple[Claim, Wake]] = Factory(list)
    probes: list[Probe] = Factory(list)
    busy: set[str] = Factory(set)  # gates that are shut
    held: set[str] = Factory(set)  # sessions in which a host has the turn
    again: int | None = None  # when a queue may move without anything else happening

    def look_again(self, at: int) -> None:
        self.again = at if self.again is None else min(self.again, at)


def claim(books: Books, node: str, free: int, due: Sequence[Row]) -> Round:
    """Starts up to `free` of the `due` series and of those that queue at a gate."""
    round_ = Round(books, node, free)
    for row in _candidates(round_, due):
        gate = row[17]
        if gate in round_.busy or row[0] in books.dropped:
            continue
        if (record := books.adopt(row)) is None:
            books.set_aside(row)
            continue
        try:
            _consider(round_, record)
        except DAMAGE as error:
            raise Poisoned(record.n) from error
        if not gate or record.gate != gate:
            books.save(record)
        moved_up = gate not in round_.busy if gate else record.gate.startswith(ROOM_GATE)
        if moved_up or (row[16] and not record.turn):  # a queue has a new head, or a session is free
            round_.look_again(books.now)
        if len(round_.claims) == free:
            break
    return round_


def _candidates(round_: Round, due: Sequence[Row]) -> Sequence[Row]:
    books, tx = round_.books, round_.books.tx
    if not any(row[8] or row[7] for row in due) and not tx.gates():
        return due
    tx.lock()
    books.flush()
    gates = tx.gates()
    rooms = [gate for gate in gates if gate.startswith(ROOM_GATE)]
    if rooms and not tx.leases():  # nothing runs, so whatever is reserved was lost with a damaged series
        for scope in {ledger.STORE, *(gate.removeprefix(ROOM_GATE) for gate in rooms)}:
            books.account(scope).book[ledger.RESERVED : ledger.UNMETERED] = 0, 0, 0, 0
    rows = [*tx.waiting(rooms, min(round_.free, 256)), *due]
    sessions = {row[8] or books.settings.mission_session(row[7]) for row in rows if row[8] or row[7]}
    sessions.update(gate.removeprefix(TURN_GATE) for gate in gates if gate.startswith(TURN_GATE))
    round_.busy.update(TURN_GATE + session for session in tx.turns(list(sessions)))
    for key, until, _ in tx.notes([HOLD + session for session in sessions]):
        if until > books.now:
            round_.held.add(session := key.removeprefix(HOLD))
            round_.busy.add(TURN_GATE + session)
            round_.look_again(until)
    turns = [gate for gate in gates if gate.startswith(TURN_GATE) and gate not in round_.busy]
    return sorted([*tx.waiting(turns[:1000], 1), *rows], key=itemgetter(13, 14))


def _consider(round_: Round, record: Record) -> None:
    books, rules, now = round_.books, record.rules, round_.books.now
    record.gate = ""
    if (wake_at := record.wake_at()) is None or wake_at > now:
        return
    if record.lease is not None and _leased(round_, record, record.lease):
        return

    # Which occurrence: one to retry, one that someone asked for, or the trigger's own.
    ripe = record.status == ACTIVE and record.fire_at is not None and record.fire_at <= now
    run, after = record.retry, None
    if run is not None:
        if record.retry_at > now:
            return
        if ripe and not run.manual:
            history.absorb(books, record, run)
        late = rules.max_lateness is not None and not run.manual and now - run.last_due > rules.max_lateness
        reason = firing.too_late(rules.max_lateness or 0) if late else None
    elif record.queued and not (ripe and (record.fire_at or 0) < record.queued[0].due):
        run, reason = record.queued[0], None
    elif ripe:
        run, after = history.due_occurrence(record, now)
        reason = firing.excuse(record, run.due, now)
    else:
        return

    # Whether it can start now. What only has to wait stays in the store.
    session = ""
    if reason is None and rules.takes_turn:
        session = record.session or books.settings.mission_session(record.mission)
        if TURN_GATE + session in round_.busy and (record.turn != session or session in round_.held):
            record.gate, record.turn = TURN_GATE + session, ""
            return
    want, scopes, accounts = [0, 0, 0, 0], None, []
    if reason is None and rules.spends:
        want = [0, 0, 0, 1] if rules.posted else firing.reservation(record, record.retry)
        scopes = record.scopes()
        accounts = books.accounts(record, scopes)
        refusal = ledger.admit(accounts, want, None if rules.posted else rules.run_budget)
        if refusal is not None and not refusal.spent:
            record.gate, record.turn = ROOM_GATE + refusal.account.scope, ""
            round_.busy.add(record.gate)
            return
        reason = _no_room(books, record, accounts[0], refusal)
        if reason is not None and rules.once and not run.manual:
            return _put_off(books, record, reason, refusal)

    _take(record, run, after, now, fired=reason is None)
    if reason is not None:
        history.skip(books, record, run, reason)
    elif rules.posted:
        ledger.count_run(accounts)
        _post(books, record, run)
    else:
        ledger.reserve(accounts, want)
        run.reserved, run.scopes = want, scopes
        _start(round_, record, run, session)


def _leased(round_: Round, record: Record, lease: Occurrence) -> bool:
    """Whether the last run still counts as alive. If so, whatever is due has been dealt with."""
    books = round_.books
    if lease.ended is not None and books.now >= lease.stale_at:
        if record.turn not in round_.held:
            round_.busy.discard(TURN_GATE + record.turn)
        history.release(record)
        return False
    if record.node:
        history.defer(books, record, books.now)
    else:
        assert lease.session is not None
        round_.probes.append(Probe(record.n, lease.seq, lease.session))
        record.wait_until = min(books.now + RECHECK, lease.stale_at)
        record.waiting = f"session {lease.session} of its last run may be live"
    return True


def _no_room(books: Books, record: Record, own: Account, refusal: Refusal | None) -> str | None:
    """The limit that keeps this run from starting today, after raising its alert."""
    if refusal is not None:
        return f"{history.ceiling_alert(books, record, refusal)} has no room"
    if record.rules.posted:
        return _backlog(books, record, own)
    cap = books.settings.max_unmetered_calls
    if cap is None or own.book[ledger.UNMETERED] < cap:
        return None
    reason = f"it has made {cap} agent calls of unknown cost today"
    if ledger.first_today(own, ledger.UNMETERED):
        fix = "Report cost with wake.spend(usd=...), even if it is 0, or raise max_unmetered_calls."
        books.alert(record, "ceiling", f"{record.label()} is held back: {reason}. {fix}")
    return reason


def _kind(record: Record) -> EntryKind:
    return EntryKind.TASK if record.rules.mode is Mode.TASK else EntryKind.AMBIENT


def _backlog(books: Books, record: Record, own: Account) -> str | None:
    kind, most = _kind(record), books.settings.max_waiting_entries
    if kind not in books.backlog:
        books.backlog[kind] = books.tx.count_entries(kind.value, most)
    if books.backlog[kind] < most:
        books.backlog[kind] += 1
        return None
    reason = f"{most:,} {kind} entries wait in the inbox"
    if ledger.first_today(books.account(ledger.STORE), ledger.RESERVED + (kind is EntryKind.TASK)):
        books.alert(record, "backlog", f"{record.label()} is deferred: {reason}. Acknowledge some.")
    return reason


def _put_off(books: Books, record: Record, reason: str, refusal: Refusal | None) -> None:
    """A one-shot is never skipped for want of room. It waits for the next day or a raised limit."""
    record.turn, record.waiting = "", reason
    record.wait_until = books.now + RECHECK if refusal is None else (books.now // DAY + 1) * DAY
    if refusal is not None:
        books.put_note(f"{STUCK}{refusal.account.scope}\t{record.n}", record.n)


def _take(record: Record, run: Occurrence, after: int | None, now: int, *, fired: bool) -> None:
    """Moves the series past this occurrence."""
    if run is record.retry:
        record.retry, record.turn = None, ""
    elif run.manual:
        record.queued = (record.queued or [])[1:] or None
    else:
        record.seq = run.seq
        if fired:
            record.iterations += 1
            after = timing.after_firing(record, run.due, after, now)
        timing.set_due(record, after)


def _wake(record: Record, run: Occurrence) -> Wake:
    rules = record.rules
    return Wake(
        record.id,
        f"{record.id}:{run.seq}",
        record.prompt,
        run.session or "",
        record.name or None,
        run.due,
        rules.tz,
        rules.target,
        record.session or None if rules.spawns else None,
        record.owner or None,
        record.mission or None,
        rules.shape,
        run.attempt,
        codec.loads(record.metadata) if record.metadata else {},
        run.context,
        record.last_reply if rules.carry_reply else None,
    )


def _post(books: Books, record: Record, run: Occurrence) -> None:
    """A task or an ambient entry is delivered by this very commit."""
    kind, now = _kind(record), books.now
    run.ordinal, run.attempt, run.usd = books.next_ordinal(record), 1, 0
    run.started = run.ended = record.last_run_at = now
    text = "\n\n".join(filter(None, [record.prompt, run.context]))
    entry_id = books.post(kind, record, record.session, run.ordinal, text=text, key=record.key(run))
    run.outcome, run.reason = Outcome.OK, f"put in the inbox as {kind} {entry_id}"
    firing.note_outcome(record, run, now)
    books.put_run(record.n, run)
    books.tell("ended", record, run)
    lifecycle.finish_if_spent(record, now)


def _start(round_: Round, record: Record, run: Occurrence, turn: str) -> None:
    books, rules = round_.books, record.rules
    if run.ordinal:
        run.ended = run.reason = run.reply = None
        run.outcome, run.priced = RUNNING, False
    else:
        run.ordinal = books.next_ordinal(record)
    run.attempt += 1
    run.tries += 1
    run.started = record.last_run_at = books.now
    run.session = turn or run.session or f"{record.id}-{run.seq}"
    run.child = not turn and rules.calls_agent and books.settings.has_sessions
    record.lease, record.node, record.turn = run, round_.node, turn
    if turn:
        round_.busy.add(TURN_GATE + turn)
    wake = _wake(record, run)
    claim = Claim(
        record.n, run.seq, run.attempt, run.ordinal, run.scopes, rules, wake.key, run.manual, record.baseline
    )
    round_.claims.append((claim, wake))
    if books.events is not None:
        books.tell("started", record, run)
