"""A soak in virtual time: one scheduler after another, each ended by a crash or a shutdown."""

from collections.abc import Callable
from functools import partial
from itertools import count
from random import Random

from wakeful import open_scheduler
from wakeful.actors.api.scheduler import crash
from wakeful.actors.virtual_clock import VirtualClock

from ..places import Place
from .agent import Witness
from .archive import Archive
from .editor import Editor
from .evidence import DAY, HOUR, SECOND, Evidence, Fault
from .mix import BEAT, virtual_time_spec

LONGEST_OUTAGE = 3 * DAY


async def soak(
    place: Place, *, series: int, duration: int, seed: int, progress: Callable[[Evidence, int], None]
) -> Evidence:
    clock, random = VirtualClock(), Random(seed)
    now, end = clock.micros, clock.micros() + duration
    evidence = Evidence(patience=LONGEST_OUTAGE + DAY, began=now())
    evidence.notes.append("Memory is not judged in virtual time, where the evidence shares the process.")
    archive = Archive(evidence)
    editor = Editor(evidence, archive, random, partial(virtual_time_spec, duration=duration), now)

    async def advance(most: int) -> None:
        """To a whole number of beats, so that what re-anchors shares its instants with the rest."""
        await clock.advance((random.randint(1, most // BEAT) * BEAT - now() % BEAT) / SECOND)

    for life in count(1):
        witness = Witness(
            lambda kind, *detail, node=life: evidence.hear(kind, now(), node, *detail), clock.sleep
        )
        retire = min(end, now() + random.randrange(DAY, max(duration // 12, 2 * DAY)))
        async with witness.open(place.store, clock=clock) as scheduler:
            if life == 1:
                await editor.populate(scheduler, series)
            await advance(12 * HOUR)
            while now() < retire:
                for _ in range(3):
                    await editor.edit(scheduler)
                await advance(12 * HOUR)
                await archive.keep_up(scheduler, now())
                evidence.sizes.append((now(), place.size()))
                progress(evidence, now())
            while now() < min(retire + 2 * DAY, end) and not await scheduler.running():
                await advance(BEAT)  # so that the end comes in the middle of a run
            stopped = evidence.ended = now()
            if crashes := stopped < end and life % 3:
                evidence.deaths[life] = stopped
                await crash(scheduler)
        if stopped >= end:
            break
        await advance(random.choice([BEAT, 3 * HOUR, LONGEST_OUTAGE]))
        evidence.faults.append(Fault("crash" if crashes else "restart", stopped, now(), life))

    async with open_scheduler(place.store, clock=clock) as scheduler:
        await archive.copy_all(scheduler)
    return evidence
