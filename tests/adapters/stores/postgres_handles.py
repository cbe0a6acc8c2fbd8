"""Short ways to use a PostgreSQL store with no scheduler."""

import time

from tests.postgres import execute
from wakeful.kernel.ports import Changes
from wakeful.kernel.state.rows import ScheduleRow, StateRow


def series(*numbers, prompt="go"):
    return Changes(
        schedules=[
            ScheduleRow(n, f"id{n}", "active", 0, "", f"name{n}", "", "", "", prompt, "", "{}", None, None, 0)
            for n in numbers
        ],
        states=[StateRow(n, "", "", 2, n, None, "", "", "", "[]") for n in numbers],
        lines=[("", "", 2)],
    )


def note(value):
    return Changes(notes=[("key", 0, value)])


def write(store, work):
    with store.transaction(0, write=True) as tx:
        return tx.apply(work) if isinstance(work, Changes) else work(tx)


def read_note(store):
    with store.transaction(0, write=False) as tx:
        return next((row.value for row in tx.notes(["key"])), None)


def until_blocked(url, count=1):
    deadline = time.monotonic() + 30
    while len(execute(url, "SELECT 1 FROM pg_locks WHERE NOT granted")) < count:
        assert time.monotonic() < deadline, "nobody came to wait for a lock"
        time.sleep(0.01)
