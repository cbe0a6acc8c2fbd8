"""Operations on one run."""

from attrs import frozen

from ...kernel.errors import Conflict, shown
from ...kernel.model.snapshots import LogLine, Run
from .markdown import Element, rendered
from .routing import Call


@frozen
class RunLog:
    run: Run  # read before the lines, so once it has ended they are all there
    lines: list[LogLine]
    next: str | None  # pass as `after` for what follows


async def get_run(call: Call) -> Run:
    """One run."""
    return await call.scheduler.run(call["run"], owner=call["owner"])


async def get_run_reply(call: Call) -> Element:
    """A run's reply, read as Markdown."""
    return await rendered(call.site, (await get_run(call)).reply or "")


async def get_run_log(call: Call) -> RunLog:
    """What a run has logged, oldest first. To follow it, ask by its key with `after` until it has ended."""
    run = await get_run(call)
    lines = await call.scheduler.logs(run, after=call["after"])
    return RunLog(run, lines, lines[-1].cursor if lines else call["after"])


async def stop_run(call: Call) -> Run:
    """Ends one run and keeps its series. Answers once the run has ended."""
    if (run := await call.scheduler.stop(call["run"], owner=call["owner"])) is None:
        raise Conflict(f"{shown(call['run'])} has no run in progress. To keep it from firing, pause it.")
    return run
