"""Copies of the released stores, and their expected values."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.postgres import execute, find_programs

CASES = Path(__file__).parents[1] / "cases/released"


def copy_case(kind, folder):
    """The path of a copy of the `sqlite` or the `queue` store."""
    if kind == "sqlite":
        return shutil.copyfile(CASES / "schedules.sqlite", folder / "schedules.db")
    shutil.copyfile(CASES / "queue.json.journal", folder / "queue.json.journal")
    return shutil.copyfile(CASES / "queue.json", folder / "queue.json")


def restore(url):
    execute(url, (CASES / "postgres.sql").read_bytes())
    return url


def pg_dump(url):
    """Plain SQL, without the lines that only psql or only some servers would take."""
    command = [find_programs() / "pg_dump", "--no-owner", "--no-privileges", "--rows-per-insert=1000", url]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    left_out = ("\\restrict", "\\unrestrict", "-- Dumped", "SET transaction_timeout")
    return "".join(line for line in dump.splitlines(keepends=True) if not line.startswith(left_out))


def on_disk(kind, store):
    """A store's format, and all that it holds, read without wakeful."""
    if kind == "postgres":
        return execute(store, "SELECT format FROM wakeful.wakeful_store")[0][0], pg_dump(store)
    if kind == "queue":
        journal = Path(f"{store}.journal").read_bytes()
        return json.loads(journal.partition(b"\n")[0])["wakeful_journal"], [store.read_bytes(), journal]
    with closing(sqlite3.connect(store)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0], list(connection.iterdump())


def expected(kind, part):
    """The records of the part `reads` or `goes on`, by kind of record."""
    tables = {}
    name = "expected-queue.jsonl" if kind == "queue" else "expected-tables.jsonl"
    for line in map(json.loads, (CASES / name).read_bytes().splitlines()):
        if isinstance(line, dict):
            heading = line
        elif heading["part"] == part:
            tables.setdefault(heading["kind"], []).append(dict(zip(heading["fields"], line, strict=True)))
    return tables
