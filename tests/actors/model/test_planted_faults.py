"""The model can fail: each test breaks one rule of the scheduler, and the checks must name the promise."""

import random

import pytest

from tests.actors.model.world import World
from wakeful.actors.transactions import signals
from wakeful.actors.virtual_clock import VirtualClock
from wakeful.adapters.stores.sql_records import SqlRecords
from wakeful.kernel.rules import backfills, chains, listening
from wakeful.kernel.state.series import SeriesState


def around(owner, name, wrapper):
    """`wrapper` takes the real function, and then its arguments."""

    def plant(monkeypatch):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: wrapper(real, *given, **named))

    return plant


def _any_owner(real, work, name, payload=None, **options):
    return real(work, name, payload, **options | {"owner": None})


def _taken_twice(real, series, run, taken, left, now):
    feeds = series.feeds
    real(series, run, taken, left, now)
    series.feeds = feeds if run.seq == 0 and series.seq % 2 else series.feeds


# Each with what the checks then say, and a seed that soon shows it.
FAULTS = {
    "a signal is lost during a run": (
        around(listening, "hear", lambda real, series, *rest: bool(series.node) or real(series, *rest)),
        "was owed",
        1,
    ),
    "a signal is given twice": (around(listening, "take", _taken_twice), "in 2 runs", 0),
    "a signal reaches every owner": (around(signals, "send", _any_owner), "which is not for it", 0),
    "an id is forgotten": (around(SqlRecords, "has_signal", lambda *_: False), "was answered with", 1),
    "a debounce is not kept": (
        lambda monkeypatch: monkeypatch.setattr(listening, "LONGEST_DEBOUNCE", 0),
        "was due at",
        5,
    ),
    "a signal waits for ever": (around(listening, "plan", lambda *_: None), "still waits", 0),
    "the end of a run wakes nobody": (around(chains, "pass_on", lambda *_: None), "was owed", 0),
    "a queued occurrence is skipped": (
        around(SeriesState, "next_waits_for", lambda *_: False),
        "should have waited",
        0,
    ),
    "a backfill ignores successes": (
        around(backfills, "choose", lambda real, *given, redo: real(*given, redo=True)),
        "would repeat",
        10,
    ),
}


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("fault", FAULTS)
async def test_a_planted_fault_is_found(fault, tmp_path, monkeypatch, anyio_backend):
    plant, complaint, first_seed = FAULTS[fault]
    plant(monkeypatch)
    for seed in range(first_seed, first_seed + 30):  # ids differ from run to run, so one may miss it
        world = World(tmp_path / f"{seed}.db", VirtualClock(), random.Random(seed))
        if any(complaint in each for each in await world.live(processes=1)):
            return
    pytest.fail(f"no check said {complaint!r}")
