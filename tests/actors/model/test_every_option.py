"""Random schedules, edits, failures and restarts, checked against an oracle and against what the agent saw.

It uses public names only. For a longer search, set MODEL_SEEDS to how many.
"""

import os
import random

import pytest

from tests.actors.model.world import World


@pytest.mark.parametrize("seed", range(int(os.environ.get("MODEL_SEEDS", "2"))))
async def test_every_promise_holds_for_options_in_combination(store, clock, seed, anyio_backend):
    world = World(store, clock, random.Random(f"{seed} {anyio_backend} {getattr(store, 'suffix', '')}"))
    broken = await world.live(processes=6)
    assert len(world.witness.attempts) > 20
    assert not broken, "\n".join(broken)
