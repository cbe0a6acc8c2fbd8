"""Which series each signal, and each end of a run, is owed to, worked out with none of wakeful's own code."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from tests.actors.model.oracle import members
from wakeful import After, OnSignal

FAILURES = {"failed", "timed_out", "crashed", "over_budget"}
HEARD = ("signal", "after")


class Sent(NamedTuple):
    name: str
    owner: str | None
    id: str | None
    by_owner: bool
    at: datetime


def is_sure(life, series):
    """One that may finish by itself may have done so with its last run, though it is paused or still running."""
    return not life.finite or (series.status == "active" and series.remaining != 0)


class Post:
    """What has been sent, and to whom. A signal is known by its payload, and the end of a run by its key."""

    def __init__(self, lives):
        self.lives = lives
        self.sent = {}
        self.owed, self.maybe_owed = defaultdict(set), defaultdict(set)  # by series id
        self._ids = {}  # whether each is remembered. An owner's need not be, if it reached nothing.
        self._followers = {}  # of each state that a run was seen in, as of when it first was

    def send(self, payload, signal, everything, answer):
        """Notes an acknowledged signal, and lists what is wrong with its answer."""
        identity = signal.name, signal.owner, signal.id, signal.by_owner
        remembered = signal.id is not None and self._ids.get(identity, False)
        if remembered not in (None, repeated := answer.repeated):
            yield f"{signal} was answered with {answer}"
        self._ids[identity] = repeated or answer.series > 0 or not signal.by_owner or None
        self.sent[payload], sure, maybe = signal, 0, 0
        for series in () if repeated else everything:
            life = self.lives[series.id]
            if _waits_on(life, series, signal):
                (self.owed if is_sure(life, series) else self.maybe_owed)[series.id].add(payload)
                sure, maybe = sure + is_sure(life, series), maybe + 1
        if not sure <= answer.series <= maybe:
            yield f"{signal} is said to reach {answer.series} series, and {sure} wait on it"

    def follows(self, life):
        return set() if life.status == "archived" else self.asked_by(life.schedule)

    def asked_by(self, schedule):
        """The ends of runs that wake it, as leaders' ids and results."""
        by_name = {each.schedule.name: each.id for each in self.lives.values()}
        return {
            (by_name.get(each.series, each.series), result)
            for each in members(schedule.trigger)
            if isinstance(each, After)
            for result in (("ok", "failed") if each.on == "any" else (each.on,))
        }

    async def note_ends(self, scheduler, everything, also=()):
        """Call it before each command, so that all that has ended since had the same followers."""
        followers = defaultdict(list, {leader: [] for leader in also})
        for series in everything:
            for leader, result in self.follows(life := self.lives[series.id]):
                followers[leader].append((series.id, result, is_sure(life, series)))
        for leader, waiting in followers.items():
            for run in await scheduler.runs(leader):
                self._followers.setdefault(_state(run), waiting)

    def add_ends(self, runs, witness):
        """Only the state that a run was left in is an end. The rest were tried again."""
        for run in runs:
            for follower, result, sure in self._followers.get(_state(run), ()):
                if result == _result(run, witness):
                    (self.owed if sure else self.maybe_owed)[follower].add(run.key)


def _waits_on(life, series, signal):
    names = [each.name for each in members(life.schedule.trigger) if isinstance(each, OnSignal)]
    until = life.schedule.until
    return (
        signal.name in names
        and life.status in ("active", "paused")
        and signal.owner in (None, life.schedule.owner)
        and (series.lineage is not None or not signal.by_owner)
        and (until is None or signal.at <= until)
    )


def _state(run):
    return run.key, run.attempt, run.outcome, run.reason


def _result(run, witness):
    if run.outcome == "ok" or (run.outcome == "silent" and (run.key, run.attempt) in witness.attempts):
        return "ok"
    cut_short = run.outcome == "cancelled" and "shut" in run.reason
    return "failed" if run.outcome in FAILURES or cut_short else None


def each_signal_is_in_one_run_or_on_record(life, runs, post, witness):
    owed, maybe = post.owed[life.id], post.maybe_owed[life.id]
    given = witness.signals[life.id]
    for key, attempts in given.items():
        if len(set(attempts)) > 1:
            yield f"{key}: its attempts had different signals, {attempts}"
    counts = Counter(signal for attempts in given.values() for signal in attempts[0])
    for signal, count in counts.items():
        if signal not in owed | maybe:
            yield f"{life.id} was given {signal}, {post.sent.get(signal, '')}, which is not for it"
        if count > 1:
            yield f"{life.id} was given {signal} in {count} runs"
    heard = [run for run in runs if run.source in HEARD]
    for run in heard:
        taken = len(given[run.key][0]) if run.key in given else None
        if taken not in (None, run.count):
            yield f"{run.key} took {taken} signals, and its record says {run.count}"
        if run.outcome == "skipped" and not _may_skip(life, run.reason):
            yield f"{run.key}: {run.count} signals were skipped, because {run.reason}"
    least = len(owed | counts.keys())
    if not least <= (total := sum(run.count for run in heard)) <= len(owed | maybe | counts.keys()):
        yield f"{life.id} was owed {least} signals, and its records count {total}; unseen: {owed - counts.keys()}"


def _may_skip(life, reason):
    return (
        ("cancelled" in reason and life.status == "archived")
        or ("changed" in reason and life.has_changed("trigger"))
        or ("max_lateness" in reason and any(each.max_lateness for each in life.schedules()))
        or (("no runs left" in reason or "finished the series" in reason) and life.finite)
    )


def a_debounce_waits_for_quiet(life, runs, post, witness):
    """Or for five times as long, if signals keep coming."""
    trigger = life.schedule.trigger
    if not isinstance(trigger, OnSignal) or life.has_changed("trigger"):
        return
    quiet = trigger.debounce or timedelta()
    for run in runs:
        if attempts := witness.signals[life.id].get(run.key):
            first, *later = (post.sent[signal].at for signal in attempts[0])
            due = first + quiet
            for at in later:
                due = due if due <= at else min(at + quiet, first + 5 * quiet)
            if run.due_at != due or run.started_at < due:
                yield f"{run.key} was due at {run.due_at} and started at {run.started_at}, and not {due}"
