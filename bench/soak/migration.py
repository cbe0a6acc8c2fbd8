"""Starts a soak from a store in format 1, which the last release has really written and crashed on."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random

import anyio

from wakeful import Budget, Scheduler, StoreUnavailable

from ..entrants import RELEASED
from ..environments import source_at
from ..worker import ROOT
from .contents import contents
from .evidence import HOUR, MINUTE, SECOND, Evidence, Fault, Spec
from .mix import owner_of

PAST = HOUR
BUSY = 15  # series that fire every few seconds


def _spec(random: Random, index: int, busy: bool, now: int) -> Spec:
    """It has had fewer runs by `now` than history keeps, so all of them can be checked."""
    name = f"s{index}"
    if busy:
        period = random.choice([10, 20]) * SECOND
        spec = Spec(name, period, period=period, start=now - 2 * MINUTE + random.randrange(20) * SECOND)
    elif (roll := random.random()) < 0.4:
        spec = Spec(name, HOUR, f"{random.randrange(60)} * * * *", random.choice(["UTC", "Asia/Kolkata"]))
    elif roll < 0.5:
        spec = Spec(name, HOUR, start=now + random.randrange(-55, 55) * MINUTE)
    else:
        period = random.choice([15, 30, 60]) * MINUTE
        spec = Spec(name, period, period=period, start=now - random.randrange(55) * MINUTE)
    return spec._replace(
        behaviour=random.choice(["answers", "answers", "reports", "spends"]),
        owner=owner_of(random, index),
        session=random.choice(["", f"chat-{index}"]),
    )


async def write_as_released(
    store: str, evidence: Evidence, random: Random, indexes: range, now: Callable[[], int]
) -> None:
    """The last of its series is in the middle of a run when the release dies."""
    ended = now()
    specs = [_spec(random, index, index - indexes.start < BUSY, ended) for index in indexes[:-1]]
    specs.append(Spec(f"s{indexes[-1]}", HOUR, start=ended - SECOND, behaviour="works", work=3 * SECOND))
    order = json.dumps([store, ended - PAST, ended, evidence.history_runs, specs]).encode()
    with tempfile.TemporaryDirectory() as cache:
        source = source_at(RELEASED, Path(cache))
        done = await anyio.run_process(
            [sys.executable, "-m", "bench.soak.released"],
            input=order,
            stderr=None,
            cwd=source,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [source, ROOT]))},
        )
    answer = json.loads(done.stdout)
    if not Path(answer["code"]).is_relative_to(source.resolve()):
        raise RuntimeError(f"the store was written by {answer['code']}, and not by the release")
    for line in answer["testimony"]:
        evidence.hear(*line)
    node = evidence.calls[specs[-1].name][0].node
    evidence.deaths[node] = ended
    evidence.faults.append(Fault("crash of the release", ended, ended, node))
    evidence.specs |= {spec.name: spec for spec in specs}
    evidence.before_migration = answer["contents"]


async def migrate(scheduler: Scheduler, evidence: Evidence) -> None:
    """With a write that changes nothing. On PostgreSQL that has to wait until the release's lease has lapsed."""
    with anyio.fail_after(120):
        while True:
            try:
                await scheduler.budgets.set(daily=Budget())
                break
            except StoreUnavailable:
                await anyio.sleep(0.5)
    evidence.after_migration = await contents(scheduler)
