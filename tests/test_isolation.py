"""Nothing that is reached through one owner's handle, tool or run key reads or changes another's.

Random calls are made with everything that points at the neighbours' things. All that the neighbours and the host have
is marked, and the agent repeats what its session has heard, so a conversation that is woken leaks like anything else.
Set `ISOLATION_SEEDS` for a longer search.
"""

import os
import random
import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial

import anyio
import pytest
from attrs import evolve, frozen

from tests.adapters.cli.conftest import Cli
from wakeful import Budget, Every, NotFound, Schedule, ScheduleTool, WakefulError, open_scheduler
from wakeful.actors.virtual_clock import VirtualClock

SEEDS = range(int(os.environ.get("ISOLATION_SEEDS", "1")))
ME, NEIGHBOURS = "user-1", ("user-1x", "secret-user", None)
MARK, MARKED_AMOUNT = "secret", 19.87654
JUNK = [None, "", " ", 7, -1, True, [], ["x"], {"a": 1}, "%", "*", "n_", "\0", "x" * 300]
SHARED = [{"session": "team"}, {"mode": "mission", "mission": "all"}]


class Parrot:
    def __init__(self):
        self.heard = defaultdict(list)

    async def __call__(self, wake):
        self.heard[wake.session].append(wake.text)
        wake.log(said := " ".join(self.heard[wake.session]))
        await wake.spend(usd=0.001)
        if "fail" in wake.text:
            raise RuntimeError(said)
        return said


@frozen
class Things:
    """The words that point at someone's things."""

    series: list[str]
    runs: list[str]
    entries: list[str]
    cursors: list[str]
    run_cursors: list[str]
    sessions: list[str]


async def things_of(scheduler, owners):
    series = [each for each in await scheduler.list() if each.schedule.owner in owners]
    runs = [run for each in series for run in await scheduler.runs(each)]
    return Things(
        [word for each in series for word in (each.id, each.schedule.name) if word],
        [run.key for run in runs],
        [entry.id for entry in await scheduler.inbox.list() if entry.owner in owners],
        [each.cursor for each in series],
        [run.cursor for run in runs],
        [run.session for run in runs if run.session],
    )


async def stock(scheduler, clock):
    """Gives everyone a past, and leaves the neighbours' series paused. Returns the key of a run of mine."""
    for n, owner in enumerate((*NEIGHBOURS, ME)):
        word, in_team = ("mine", "spawn") if owner == ME else (f"{MARK}{n}", "resume")
        series = partial(Schedule, Every("1h"), owner=owner)
        await scheduler.add_many(
            [
                series(word, name=f"{word}-chat", session=f"{word}-session", mission="all"),
                series(word, name=f"{word}-team", session="team", target=in_team, metadata={"note": word}),
                series(word, name=f"{word}-spawn"),
                series(word, name=f"{word}-task", mode="task"),
                *[series(word, name=f"{word}-mission", mode="mission", mission="all")] * (owner != ME),
                series(f"{word} fail", name=f"{word}-failing"),
            ]
        )
        await scheduler.budgets.set(f"owner:{owner}", daily=Budget(usd=9 if owner == ME else MARKED_AMOUNT))
    await scheduler.budgets.set("store", daily=Budget(usd=MARKED_AMOUNT))
    await clock.advance("1h")
    for series in await scheduler.list():
        if series.schedule.owner != ME:
            await scheduler.pause(series)
    return (await scheduler.run("mine-chat")).key


async def neighbours(scheduler):
    """All that is not mine, as the host sees it."""
    series = [each for each in await scheduler.list() if each.schedule.owner != ME]
    runs = [await scheduler.runs(each) for each in series]
    logs = [await scheduler.logs(each) for each in series]
    entries = [each for each in await scheduler.inbox.list() if each.owner != ME]
    budgets = [await scheduler.budgets.get(f"owner:{owner}") for owner in NEIGHBOURS]
    ceilings = (await scheduler.budgets.get()).daily, (await scheduler.budgets.get(f"owner:{ME}")).daily
    today_aside = (
        [evolve(each, usd_today=0) for each in series],
        [(each.daily, each.spent_total) for each in budgets],
    )
    return today_aside, runs, logs, entries, ceilings


class Dice(random.Random):
    """Picks arguments: mine, the neighbours', near misses of theirs, and junk. `sent` has those of the last call."""

    def __init__(self, seed, theirs, mine, junk=JUNK):
        super().__init__(seed)
        self.theirs, self.mine, self.junk, self.sent = theirs, mine, junk, []

    def pick(self, *kinds):
        roll = self.random()
        words = [word for kind in kinds for word in getattr(self.mine if roll < 0.3 else self.theirs, kind)]
        return self.one_of(self.junk if roll > 0.92 or not words else words, near=0.85 < roll <= 0.92)

    def one_of(self, words, near=False):
        word = self.choice(words)
        self.sent.append(word := word[:-1] if near else word)
        return word

    def owner(self):
        return self.one_of([ME, *filter(None, NEIGHBOURS), "*"])

    def fields(self):
        wishes = {
            "session": lambda: self.pick("sessions"),
            "name": lambda: self.pick("series"),
            "owner": self.owner,
            "mission": lambda: "all",
            "target": lambda: self.choice(["resume", "spawn"]),
            "agent": lambda: self.one_of(["lane", f"{MARK}-lan"]),
            "monitor": lambda: self.one_of(["monitor", f"{MARK}-monito"]),
            "report": lambda: self.one_of(["receiver", f"{MARK}-receive"]),
        }
        names = self.sample([*wishes, "session", "session", "name"], self.choice([1, 1, 2]))
        return {"prompt": "mine"} | {name: wishes[name]() for name in names}

    def check(self, said):
        """Nothing of theirs comes back, but for the words that were sent."""
        text = str(said)
        for word in sorted(map(str, self.sent), key=len, reverse=True):
            text = re.sub(rf"(?<![\w-]){re.escape(word)}(?![\w-])", "", text)
        theirs = (MARK, str(MARKED_AMOUNT), "user-1x", *self.theirs.series, *self.theirs.entries)
        assert [word for word in theirs if word in text] == [], said


async def take_turn(own, session):
    async with own.turn(session) as turn:
        return turn


def handle_calls(own, dice):
    series, run, entry = (
        partial(dice.pick, *kinds) for kinds in (["series"], ["series", "runs"], ["entries"])
    )
    by_series = (own.get, own.named, own.pause, own.resume, own.run_now, own.runs, own.budgets.shortage)
    return [
        *(lambda call=call: call(series()) for call in by_series),
        *(lambda call=call: call(run()) for call in (own.run, own.logs, own.stop)),
        *(
            lambda call=call: call(entry())
            for call in (own.inbox.get, own.inbox.claim_entry, own.inbox.release)
        ),
        *[lambda: own.add(dice.fields() | {"interval": "10m"})] * 4,
        *[lambda: own.update(series(), dice.fields())] * 3,
        lambda: own.add({"prompt": "mine", "interval": "10m"} | dice.choice(SHARED)),
        lambda: dice.choice([own.cancel, own.destroy])(series()),
        lambda: anext(own.follow(run()), None),
        lambda: own.list(after=dice.pick("series", "cursors")),
        lambda: own.list(search=dice.pick("series", "sessions")),
        lambda: own.list(mission="all", status=dice.choice(["paused", None, *JUNK])),
        lambda: own.runs(after=dice.choice([None, dice.pick("run_cursors")])),
        lambda: own.inbox.list(session=dice.choice([None, "team", dice.pick("sessions")])),
        lambda: own.inbox.list(after=entry()),
        lambda: own.inbox.claim(dice.choice(["task", "report", "alert", *JUNK]), lease=1, limit=5),
        lambda: own.inbox.ack(entry()),
        lambda: own.budgets.get(dice.choice(["store", f"owner:{dice.owner()}", f"series:{series()}"])),
        lambda: take_turn(own, dice.choice(["team", dice.pick("sessions")])),
    ]


def tool_calls(tool, dice):
    def arguments():
        action = dice.choice(["create", "list", "update", "update", "pause", "resume", "cancel"])
        named = {dice.choice(["schedule_id", "name"]): dice.pick("series", "runs")}
        wishes = {name: value for name, value in dice.fields().items() if name in ("target", "agent")}
        return {"action": action, "task": "mine", "repeat_every_minutes": 60} | named | wishes

    return [lambda: tool.call(arguments())]


def open_with_marks(store, clock):
    parrot = Parrot()
    marked = {"agents": {f"{MARK}-lane": parrot}, "monitors": {f"{MARK}-monitor": lambda wake: MARK}}
    return open_scheduler(
        store, parrot, notify={f"{MARK}-receiver": lambda entry: None}, clock=clock, **marked
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("anyio_backend", "kind"), [("trio", "schedules.db"), ("asyncio", "queue.json"), ("asyncio", "postgres")]
)
async def test_through_a_handle_a_tool_or_a_runs_key(request, tmp_path, clock, anyio_backend, kind, seed):
    store = request.getfixturevalue("postgres_url") if kind == "postgres" else tmp_path / kind
    async with open_with_marks(store, clock) as scheduler, scheduler.events() as everyones:
        key = await stock(scheduler, clock)
        theirs, before = await things_of(scheduler, NEIGHBOURS), await neighbours(scheduler)
        dice = Dice(f"{kind} {seed}", theirs, None)
        own, my_names = scheduler.for_owner(ME), set()
        tools = [
            ScheduleTool(scheduler, session="mine-session", owner=ME, monitors=[], parent=each)
            for each in (None, key)
        ]
        calls = handle_calls(own, dice) * 2 + handle_calls(scheduler.for_owner(ME, parent=key), dice)
        calls += [call for tool in tools for call in tool_calls(tool, dice)] * 8
        for _ in range(3 if kind == "postgres" else 8):
            dice.mine = await things_of(scheduler, [ME])
            for _ in range(50):
                dice.sent = list(my_names)
                try:
                    said = await dice.choice(calls)()
                except WakefulError as error:
                    said = error
                my_names |= {each.schedule.name for each in await own.list() if each.schedule.name}
                dice.check(repr(said))
            await clock.advance("10m")
            assert await neighbours(scheduler) == before
        dice.sent = my_names
        dice.check([await own.runs(), await own.inbox.list()])
        async with own.events(after=everyones.cursor) as stream:
            last = await own.add({"prompt": "mine", "interval": "1d"})
            while (event := await anext(stream)).series_id != last.id:
                assert event.owner == ME and not (event.entry and event.entry.kind == "alert")
                dice.check(event)


async def test_what_is_anothers_is_not_found_in_the_same_words_as_what_does_not_exist(clock):
    async def refusal(call, word):
        with pytest.raises(NotFound) as error:
            await call(word)
        return str(error.value).replace(word, "WORD")

    async with open_with_marks(":memory:", clock) as scheduler:
        await stock(scheduler, clock)
        own, theirs = scheduler.for_owner(ME), await things_of(scheduler, NEIGHBOURS)
        ids, names = theirs.series[::2], theirs.series[1::2]
        by_series = [own.get, own.pause, own.destroy, own.runs, own.run_now, partial(own.update, prompt="y")]
        for calls, words, absent in [
            (by_series, ids, lambda word: f"{word[:-3]}zzz"),
            (by_series, names, lambda word: word.replace(MARK, "tercez")),
            ([own.run, own.logs, own.stop], theirs.runs, partial(re.sub, "...:", "zzz:")),
            (
                [own.inbox.get, own.inbox.ack, lambda word: own.inbox.list(after=word)],
                theirs.entries,
                "{}z".format,
            ),
            ([lambda word: own.list(after=word)], theirs.cursors, "{}000".format),
            (
                [lambda word: own.runs(after=word)],
                theirs.run_cursors,
                partial(re.sub, "_([0-9]+)_", r"_\g<1>000_"),
            ),
        ]:
            for call in calls:
                for word in words[::3]:
                    theirs_said, absent_said = await refusal(call, word), await refusal(call, absent(word))
                    assert theirs_said.partition(" Did you")[0].partition(" List")[0] in absent_said


def command_lines(dice):
    series, run, entry = (
        partial(dice.pick, *kinds) for kinds in (["series"], ["series", "runs"], ["entries"])
    )

    def flags():
        fields = dice.fields()
        return [f"--{name.replace('monitor', 'monitor-name')}={value}" for name, value in fields.items()]

    verbs = ("show", "pause", "resume", "cancel", "destroy", "runs")
    return [
        *(lambda verb=verb: ["schedule", verb, series()] for verb in verbs),
        *(lambda verb=verb: ["schedule", verb, run()] for verb in ("logs", "stop")),
        *(lambda verb=verb: ["inbox", verb, entry()] for verb in ("show", "claim", "release", "ack")),
        *[lambda: ["schedule", "create", "--interval=10m", *flags()]] * 4,
        lambda: ["schedule", "create", "--interval=10m", "--prompt=mine", "--mission=all"],
        lambda: ["schedule", "edit", series(), *flags()],
        lambda: ["schedule", dice.choice(["ls", "runs"]), f"--owner={dice.owner()}"],
        lambda: ["schedule", "ls", f"--after={dice.pick('series', 'cursors')}"],
        lambda: ["schedule", "runs"],
        lambda: ["schedule", "resume", "--mission=all"],
        lambda: ["inbox", "ls"],
        lambda: ["inbox", "claim", "--limit=9"],
        lambda: ["budget", dice.choice([f"owner:{dice.owner()}", series()])],
        lambda: ["budget"],
        lambda: ["status", series()],
        lambda: ["status"],
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_through_a_runs_command_line(tmp_path, seed):
    store = tmp_path / "schedules.db"

    async def before():
        clock = VirtualClock(datetime.now(UTC) - timedelta(minutes=61))
        async with open_with_marks(store, clock) as scheduler:
            key = await stock(scheduler, clock)
            things = [await things_of(scheduler, owners) for owners in (NEIGHBOURS, [ME])]
            return key, things, await neighbours(scheduler)

    async def after():
        async with open_with_marks(store, clock := VirtualClock(datetime.now(UTC))) as scheduler:
            await clock.advance("15m")
            return await neighbours(scheduler), [run.reply for run in await scheduler.runs(owner=ME)]

    key, things, untouched = anyio.run(before)
    dice, cli = Dice(seed, *things, junk=["%", "*", "n_"]), Cli(store, WAKEFUL_KEY=key)
    lines, names = command_lines(dice) * 3, []
    for line in dice.sample(lines, len(lines)):
        dice.sent = list(names)
        words = line()
        result = cli.invoke("", *words, *["--json"] * (dice.random() < 0.5))
        names += [word.partition("=")[2] for word in words if word.startswith(("--name=", "--monitor-name="))]
        dice.check(result.output)
    now, replies = anyio.run(after)
    dice.sent = []
    dice.check(replies)
    assert now == untouched
