"""A virtual year of a silent heartbeat and a daily digest in one chat, with outages and restarts.

It exits with 1 unless every digest arrives in order, the user's messages stay in the history and nothing grows.
The frameworks, the SQLite store and the files are real. The model is scripted.
"""

import argparse
import logging
import re
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import anyio
from attrs import Factory, define, field, frozen
from langgraph.checkpoint.memory import InMemorySaver

from tests.adapters.agents.scripted import Script, langgraph_agent, openai_agent, pydantic_agent
from wakeful import Cron, Entry, Heartbeat, Schedule, open_scheduler
from wakeful.actors.api.scheduler import Scheduler, crash
from wakeful.adapters.agents.framework import FrameworkAgent
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.testing import VirtualClock

ADAPTERS = {
    "pydantic-ai": pydantic_agent,
    "openai-agents": openai_agent,
    "langgraph": langgraph_agent,
    "langgraph-threads": langgraph_agent,
}
CHAT = "chat"
WEEK = 7  # days between restarts, of which every other is a crash
SLACK = 1.25  # by which a size may vary without growing


@frozen
class Outage:
    """It comes every `period` days, from 05:00 on the day `first`, and so covers the time of a digest."""

    first: int
    period: int
    hours: int

    def covers(self, elapsed: timedelta) -> bool:
        since = elapsed - timedelta(days=self.first, hours=5)
        return since >= timedelta() and since % timedelta(days=self.period) < timedelta(hours=self.hours)


PROVIDER_DOWN = Outage(first=2, period=17, hours=3)
RECEIVER_DOWN = Outage(first=5, period=20, hours=72)  # and so covers a restart at times


@frozen
class Sizes:
    store_bytes: int
    inbox_entries: int
    wakes_in_history: int
    session_bytes: int  # of its file, or of a thread's messages
    transcript_other_lines: int  # neither the header, a digest nor its prompt


@define
class Model(Script):
    """Has nothing to say at a heartbeat, though at every tenth it calls a tool first."""

    year: "Year" = field(kw_only=True)

    def answer(self, history):
        if PROVIDER_DOWN.covers(self.year.elapsed):
            self.year.refused_calls += 1
            raise ConnectionRefusedError
        self.seen[:] = [history]
        role, prompt, _ = history[-1]
        if role == "result":
            return "HEARTBEAT_OK"
        if prompt.endswith("Anything urgent?"):
            self.year.heartbeats += 1
            return "[SILENT]" if self.year.heartbeats % 10 else ("work", {}, f"call{next(self.ids)}")
        if due := re.match(r'\[Scheduled wake "digest", due (\S+)', prompt):
            return digest_of(due[1])
        return "Noted."


def digest_of(day: date | str) -> str:
    return f"Digest of {day}\n" + "".join(f"{n}. {'Something happened. ' * 10}\n" for n in range(1, 6))


@define
class Year:
    adapter: str
    folder: Path
    days: int = 365
    heartbeat: str = "30m"
    history_age: str = "30d"
    history_turns: int = 20

    clock: VirtualClock = Factory(lambda: VirtualClock(patience=30))
    threads: InMemorySaver = Factory(InMemorySaver)
    heartbeats: int = 0
    refused_calls: int = 0
    refused_sends: int = 0
    received: list[str] = Factory(list)
    said: list[str] = Factory(list)  # by the user
    last_history: list[str] = Factory(list)  # what the model was given with the user's last question
    weeks: list[Sizes] = Factory(list)

    @property
    def elapsed(self) -> timedelta:
        return timedelta(microseconds=self.clock.monotonic())

    @property
    def digests(self) -> list[str]:
        start = (self.clock.now() - self.elapsed).date()
        return [digest_of(start + timedelta(days=day)) for day in range(self.days)]

    async def run(self) -> None:
        for first in range(0, self.days, WEEK):
            await self._week(range(first, min(first + WEEK, self.days)))
            await self.clock.advance("90m")  # with no process running

    def faults(self) -> list[str]:
        half = self.weeks[: (len(self.weeks) + 1) // 2]
        last = self.weeks[-1]
        promises = {
            "every digest arrives once, in order": self.received == self.digests,
            "the user's messages are in the history": set(self.said[-self.history_turns :])
            <= set(self.last_history),
            "the latest digest is in the history": self.digests[-1] in self.last_history,
            "the store does not grow": last.store_bytes <= SLACK * max(week.store_bytes for week in half),
            "the inbox does not grow": last.inbox_entries <= SLACK * max(week.inbox_entries for week in half),
            "the history does not grow": last.wakes_in_history <= self.history_turns,
            "the transcript has only digests": last.transcript_other_lines == 0,
        }
        return [promise for promise, held in promises.items() if not held]

    async def _week(self, days: range) -> None:
        model, transcripts = Model(year=self), Transcripts(self.folder / "transcripts", clock=self.clock)
        place = (
            {"checkpointer": self.threads} if "threads" in self.adapter else {"state": self.folder / "state"}
        )
        agent = ADAPTERS[self.adapter](model, history_turns=self.history_turns, **place)
        options = {"notify": self._receive, "history_age": self.history_age, "clock": self.clock}
        async with open_scheduler(
            self.folder / "store.db", agent, sessions=transcripts, **options
        ) as scheduler:
            if days.start == 0:
                await scheduler.add(Schedule(Heartbeat(self.heartbeat), "Anything urgent?", session=CHAT))
                await scheduler.add(
                    Schedule(Cron("0 7 * * *"), "Sum up the day", name="digest", session=CHAT)
                )
            await self.clock.advance()  # for the wakes that are due at once
            if days.start % (4 * WEEK) == 0:
                self.said.append(f"Remember day {days.start}.")
                await agent.chat(scheduler, CHAT, self.said[-1])
            await self.clock.advance(timedelta(days=days.stop) - self.elapsed)
            if days.stop == self.days:
                await self._finish(scheduler, agent, model)
            entries = len(await scheduler.inbox.list())
            if days.start % (2 * WEEK):
                await crash(scheduler)
        self.weeks.append(await self._sizes(entries, agent, transcripts))

    async def _finish(self, scheduler: Scheduler, agent: FrameworkAgent, model: Model) -> None:
        await agent.chat(scheduler, CHAT, "Tell me about the second item.")
        self.last_history = [text for _, text, _ in model.seen[-1]]
        if RECEIVER_DOWN.covers(self.elapsed):  # the digests that it has missed are still to come
            for series in await scheduler.list():
                await scheduler.pause(series)
            await self.clock.advance(timedelta(hours=RECEIVER_DOWN.hours))

    async def _receive(self, entry: Entry) -> None:
        if RECEIVER_DOWN.covers(self.elapsed):
            self.refused_sends += 1
            raise ConnectionRefusedError
        if entry.kind == "report":
            self.received.append(entry.text)

    async def _sizes(self, inbox_entries: int, agent: FrameworkAgent, transcripts: Transcripts) -> Sizes:
        messages = await agent.messages(CHAT)
        lines = transcripts.path(CHAT).read_text().splitlines()[1:]
        return Sizes(
            store_bytes=(self.folder / "store.db").stat().st_size,
            inbox_entries=inbox_entries,
            wakes_in_history=sum(turn.routine is not None for turn in agent.codec.turns(messages)),
            session_bytes=sum(path.stat().st_size for path in self.folder.glob("state/*"))
            or sum(turn.size for turn in agent.codec.turns(messages)),
            transcript_other_lines=sum(
                "Sum up the day" not in line and "Digest of" not in line for line in lines
            ),
        )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.year", description=__doc__)
    parser.add_argument("adapter", choices=ADAPTERS)
    parser.add_argument("--days", type=int, default=365, help="at least 70, for the store to reach its size")
    options = parser.parse_args(arguments)
    logging.disable(logging.WARNING)  # the outages
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        year = Year(options.adapter, Path(folder), options.days)
        anyio.run(year.run)
    print(f"{year.days} days took {time.monotonic() - began:.0f} s, with {year.heartbeats:,} heartbeats.")
    print(f"{year.refused_calls:,} calls and {year.refused_sends:,} sends met an outage.")
    print(f"{len(year.received)} of {year.days} digests arrived, over {len(year.weeks) - 1} restarts.")
    for week, sizes in enumerate(year.weeks, 1):
        if week % 13 == 0 or week in (1, len(year.weeks)):
            print(f"Week {week}: {sizes}")
    for promise in (faults := year.faults()):
        print(f"Broken: {promise}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
