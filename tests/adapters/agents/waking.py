"""Single wakes on a virtual clock, for agents that do real work."""

import anyio

from wakeful import Every, Schedule


async def wake(scheduler, prompt, session="ops", **options):
    """Fires one schedule once, and returns its run."""
    series = await scheduler.add(Schedule(Every("1m"), prompt, session=session, max_iterations=1, **options))
    await scheduler.clock.advance("1m")
    return (await scheduler.runs(series))[0]


async def time_out(scheduler, prompt, *, once):
    """Starts a run, lets its time run out when `once()` is true, and returns it when it has ended."""
    clock, patience = scheduler.clock, scheduler.clock.patience
    series = await scheduler.add(Schedule(Every("1d"), prompt, session="ops", timeout="5m"))
    clock.patience = 0  # this run waits for ever, so time must not wait for it
    await scheduler.run_now(series)
    while not once():
        await anyio.sleep(0.01)
    clock.patience = patience
    async with scheduler.events() as events:
        await clock.advance("5m")
        async for event in events:
            if event.kind == "ended":
                return event.run
