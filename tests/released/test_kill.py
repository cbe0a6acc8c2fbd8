"""`kill -9` at each step of a migration leaves a store wholly in one format, and nothing is lost."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.cases import CASES, on_disk
from tests.released.comparing import assert_goes_on_as_recorded, assert_reads_as_recorded
from tests.released.dying_process import STEP_POINTS
from tests.released.observing import read_store
from wakeful.adapters.transfer import import_store

IN_STEPS = dict.fromkeys([*STEP_POINTS, "between pages of notes", "between pages of series"], 1)
AT_COMMIT = {"before the commit": 1, "after the commit": 2}
IN_JOURNAL = {
    "before the draft is written": 1,
    "while the draft is written": 1,
    "before the draft is synced": 1,
    "after the draft is synced": 1,
    "after the draft is renamed": 2,
    "after the folder is synced": 2,
}
# For each kind of store, the format that a kill at each point leaves.
POINTS = {"sqlite": IN_STEPS | AT_COMMIT, "postgres": IN_STEPS | AT_COMMIT, "queue": IN_STEPS | IN_JOURNAL}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def kill(store, point, stdin=None):
    command = [sys.executable, "-m", "tests.released.dying_process", store, point]
    process = subprocess.run(
        command, cwd=Path(__file__).parents[2], stdin=stdin, capture_output=True, text=True
    )
    assert process.returncode == -signal.SIGKILL, process.stderr or "it never reached that point"


@pytest.mark.parametrize(("kind", "point"), [(kind, point) for kind in POINTS for point in POINTS[kind]])
async def test_a_kill_in_a_migration_leaves_one_whole_format(released, kind, point):
    before = on_disk(kind, released)
    kill(released, point)

    if POINTS[kind][point] == 1:
        assert on_disk(kind, released) == before
    else:
        assert on_disk(kind, released)[0] == 2
    await assert_reads_as_recorded(released, kind)
    if point not in STEP_POINTS:  # all of those leave the same: a transaction that was never committed
        await assert_goes_on_as_recorded(released, kind)


async def test_a_kill_in_an_import_adds_nothing_and_the_import_can_be_repeated(empty):
    before = await read_store(empty)
    with open(CASES / "export.jsonl", "rb") as file:
        kill(empty, "in an import", stdin=file)
    assert await read_store(empty) == before

    with open(CASES / "export.jsonl", "rb") as file:
        import_store(empty, file)
    await assert_reads_as_recorded(empty, "export")
    await assert_goes_on_as_recorded(empty, "export")
