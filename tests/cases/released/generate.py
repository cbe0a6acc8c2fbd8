"""Writes the files in this folder, and records what they read as and go on to do.

It needs the released code, commit 4b1f87f, and PostgreSQL's programs. From the top of the repository:

    released=$(mktemp -d)
    git archive 4b1f87f wakeful kernel actors adapters | tar -x -C "$released"
    PYTHONPATH="$released:." .venv/bin/python tests/cases/released/generate.py

The files stand for what users have on their disks, so never write them with later code.
"""

import json
import os
import random
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import anyio

import tests.conftest  # noqa: F401 (turns the frameworks' tracing off)
from tests.adapters.agents.scripted import Script
from tests.adapters.agents.waking import wake
from tests.cases.released import scenario
from tests.postgres import Cluster, execute
from tests.released import conversations, observing
from tests.released.cases import CASES, copy_case, pg_dump, restore
from tests.released.conversations import SESSION
from wakeful import Budget, Result, open_scheduler
from wakeful.actors import membership
from wakeful.adapters import transfer
from wakeful.adapters.sessions.transcripts import Transcripts
from wakeful.adapters.stores.json_queue import JsonQueueStore, journal
from wakeful.testing import VirtualClock


@contextmanager
def anonymous():
    """Keeps this machine out of the stores, and gives a series or an entry the same id in each of them."""
    sources = {}

    def urandom(size):
        caller = sys._getframe(1).f_globals["__name__"]
        return sources.setdefault(caller, random.Random(caller)).randbytes(size)

    with (
        patch.object(membership, "socket", SimpleNamespace(gethostname=lambda: "example")),
        patch.object(membership, "os", SimpleNamespace(getpid=lambda: 4242)),
        patch.object(os, "urandom", urandom),
    ):
        yield


async def write_tables(store, run_sql):
    with anonymous():
        await scenario.first_days(store)
        for statement in scenario.DAMAGE:
            run_sql(statement)
        await scenario.last_hour(store)


async def write_sqlite(folder):
    def run_sql(statement):
        with closing(sqlite3.connect(folder / "schedules.db", isolation_level=None)) as connection:
            connection.execute(statement)

    await write_tables(folder / "schedules.db", run_sql)
    shutil.copyfile(folder / "schedules.db", CASES / "schedules.sqlite")
    with open(CASES / "export.jsonl", "wb") as file:
        transfer.export_store(folder / "schedules.db", file)


async def write_postgres(cluster):
    url = cluster.new_database()
    await write_tables(url, lambda statement: execute(url, f"SET search_path = wakeful; {statement}"))
    (CASES / "postgres.sql").write_text(pg_dump(url))


async def write_queue(folder):
    path = folder / "queue.json"

    def store():
        opened = JsonQueueStore(path)
        opened.name = path.name  # alerts quote it
        return opened

    def keep():  # before the store closes, which would bring the queue file up to date
        for name in ("queue.json", "queue.json.journal"):
            shutil.copyfile(folder / name, CASES / name)

    path.write_text(json.dumps({"version": 41, "items": scenario.FIRST_ITEMS}))
    with anonymous():
        with patch.object(journal.Journal, "overgrown", lambda self, factor: factor == 1):  # only at closing
            await scenario.first_days(store())
        path.write_text(json.dumps(scenario.edited(json.loads(path.read_bytes()))))
        await scenario.last_hour(store(), before_crash=keep)


async def write_transcripts(folder):
    clock = VirtualClock(scenario.START, patience=30)
    transcripts = Transcripts(folder / "transcripts", clock=clock)

    async def agent(woken):
        if woken.text == "Die":
            shutil.copytree(transcripts.folder, CASES / "transcripts")
        replies = {"Fail": Result.failed("no luck"), "Detach": Result.detached(woken.session)}
        return replies.get(woken.text, "Alles grün ✅")

    async with open_scheduler(":memory:", agent, sessions=transcripts, clock=clock) as scheduler:
        await transcripts.append(SESSION, "user", "毎朝、確認して")
        await transcripts.append(SESSION, "assistant", "I will.")
        turns = [
            ("Check", "resume"),
            ("Fail", "resume"),
            ("Look", "spawn"),
            ("Detach", "spawn"),
            ("Die", "resume"),
        ]
        runs = [await wake(scheduler, text, SESSION, name=text.lower(), target=to) for text, to in turns]
    kept = Transcripts(shutil.copytree(CASES / "transcripts", folder / "kept"))
    return [await conversations.transcript(kept, name) for name in dict.fromkeys(run.session for run in runs)]


async def write_sessions(folder):
    """Each framework has a user's turn, a wake that calls a tool, and a wake that is interrupted."""
    (folder / "acp-agent").mkdir()
    agents = {
        name: partial(make, state=folder / "sessions") for name, make in conversations.FRAMEWORKS.items()
    }
    for make in agents.values():
        agent, clock = make(Script()), VirtualClock(scenario.START, patience=30)
        async with open_scheduler(":memory:", agent, clock=clock) as scheduler:
            await agent.chat(scheduler, SESSION, "Grüß dich 👋")
            await wake(scheduler, "work", SESSION, name="work")
            await wake(scheduler, "loop", SESSION, name="loop", run_budget=Budget(steps=2))
    for _ in range(2):
        await conversations.next_wake(conversations.acp_agent(folder))
    for name in ("sessions", "acp-agent"):
        shutil.copytree(folder / name, CASES / name)

    expected = {"acp": {"run": await conversations.next_wake(conversations.acp_agent(folder))}}
    for name, make in agents.items():
        run = await conversations.next_wake(make(script := Script()))
        expected[name] = {"run": run, "given": script.seen[-1]}
    return expected


async def observe(store):
    reads = await observing.read_store(store) | await observing.simulated(store)
    return {"reads": reads, "goes on": await observing.go_on(store, mend=str(store).endswith(".json"))}


def save_tables(name, observed):
    """One line for each record, under a line that names the fields."""
    with open(CASES / name, "w") as file:
        for part, tables in observed.items():
            for kind, records in tables.items():
                print(json.dumps({"part": part, "kind": kind, "fields": list(records[0])}), file=file)
                for each in records:
                    print(json.dumps([*each.values()], ensure_ascii=False, separators=(",", ":")), file=file)


async def main(new_folder, cluster):
    for name in ("transcripts", "sessions", "acp-agent"):
        shutil.rmtree(CASES / name, ignore_errors=True)
    await write_sqlite(new_folder())
    await write_postgres(cluster)
    await write_queue(new_folder())
    talk = {"transcripts": await write_transcripts(new_folder()), **await write_sessions(new_folder())}
    (CASES / "expected-conversations.json").write_text(json.dumps(talk, ensure_ascii=False, indent=1) + "\n")

    tables = await observe(copy_case("sqlite", new_folder()))
    save_tables("expected-tables.jsonl", tables)
    save_tables("expected-queue.jsonl", await observe(copy_case("queue", new_folder())))
    with open(CASES / "export.jsonl", "rb") as file:
        transfer.import_store(imported := new_folder() / "imported.db", file)
    for store in (imported, restore(cluster.new_database())):
        assert await observe(store) == tables, f"{store} needs expected values of its own"


if __name__ == "__main__":
    if transfer.FORMAT != 1:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as top, Cluster(fsync="off") as started:
        anyio.run(main, lambda: Path(tempfile.mkdtemp(dir=top)), started)
