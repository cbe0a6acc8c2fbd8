"""Copies of the released stores, and their expected values."""

import json
import shutil
from pathlib import Path

from tests.postgres import execute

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
