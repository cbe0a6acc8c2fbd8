"""Operations on schedules, missions and runs. Nothing that arrives here is trusted."""

from functools import partial
from operator import attrgetter

import anyio.to_thread
from attrs import asdict, evolve, frozen

from ...actors.api.listing import span_of
from ...kernel.errors import InvalidInput, NotFound, shown
from ...kernel.model.options import HOST_ONLY
from ...kernel.model.parsing import fields_of, parse_schedule
from ...kernel.model.schedule import Schedule
from ...kernel.model.snapshots import Run, Series
from ..routines import parse_routines
from .replies import Refusal
from .routing import Call, Page, page

_CURSOR = attrgetter("cursor")


@frozen
class Confirmed(Series):
    """A series that has just been saved."""

    shortage: str | None = None  # why there is no room for its next run


@frozen
class Queued:
    key: str  # of the run


@frozen
class Changed:
    count: int


@frozen
class Applied:
    series: dict[str, str]  # each routine's name by its id


def _parse(call: Call, base: Schedule | None = None) -> Schedule:
    return parse_schedule(call.fields, now=call.scheduler.clock.now(), tz=call.site.tz, base=base)


def checked_schedule(call: Call, base: Schedule | None) -> Schedule:
    _check_agent(call, schedule := _parse(call, base), base)
    return schedule


def _check_agent(call: Call, schedule: Schedule, present: Schedule | None) -> None:
    if (agent := schedule.agent) is None or agent in call.site.agents or (present and agent == present.agent):
        return
    fix = f"Choose one of {', '.join(call.site.agents)}, or leave" if call.site.agents else "Leave"
    raise InvalidInput("agent", f"{shown(agent)} is not an agent that the host offers here. {fix} it out.")


def _in_place_of(call: Call, holder: Series | None, new: Schedule) -> Schedule:
    """A client cannot give the host's `cwd`, `allow` and `worktree`, so a series that it replaces keeps them."""
    present = holder.schedule if holder else None
    _check_agent(call, new, present)
    if present is None or not (fields := fields_of(present)).keys() & HOST_ONLY:
        return new
    edits = dict.fromkeys(fields.keys() - HOST_ONLY) | fields_of(new)
    return parse_schedule(edits, now=call.scheduler.clock.now(), base=present)


async def _holder(call: Call, schedule: Schedule) -> Series | None:
    return await call.scheduler.named(schedule.name, owner=schedule.owner) if schedule.name else None


async def _confirmed(call: Call, series: Series) -> Confirmed:
    return Confirmed(**asdict(series, recurse=False), shortage=await call.scheduler.budgets.shortage(series))


async def list_schedules(call: Call) -> Page[Series]:
    """Lists series."""
    filters = {name: call[name] for name in ("status", "owner", "mission", "search", "health", "order")}
    try:
        return await page(call, partial(call.scheduler.list, **filters), _CURSOR)
    except NotFound:
        problem = f"{shown(call['after'])} is not a cursor. Use the `next` of the page before."
        raise InvalidInput("after", problem) from None


async def to_create(call: Call) -> Schedule:
    """The schedule that a request to create one would add."""
    schedule = _parse(call)
    if (holder := await _holder(call, schedule)) and call["if_exists"] == "refuse":
        problem = f"name: a series is already named {shown(schedule.name)}. Edit it, or choose another."
        raise Refusal(409, problem, "name")
    return _in_place_of(call, holder, schedule)


async def create_schedule(call: Call) -> Confirmed:
    """Adds a series, or updates in place the one that has this name and owner."""
    return await _confirmed(call, await call.scheduler.add(await to_create(call)))


async def get_schedule(call: Call) -> Series:
    """One series."""
    return await call.scheduler.get(call["series"], owner=call["owner"])


async def edit_schedule(call: Call) -> Confirmed:
    """Changes the fields that are given. Null puts one back to its default."""
    edited = await call.scheduler.update(call["series"], partial(checked_schedule, call), owner=call["owner"])
    return await _confirmed(call, edited)


async def replace_schedule(call: Call) -> Confirmed:
    """Gives a series a whole new schedule. This also repairs a broken one."""
    new = _parse(evolve(call, fields={"owner": call["owner"], **call.fields}))
    series = await get_schedule(call)
    return await _confirmed(call, await call.scheduler.update(series, _in_place_of(call, series, new)))


async def destroy_schedule(call: Call) -> None:
    """Deletes a series and its history, and interrupts its run."""
    await call.scheduler.destroy(call["series"], owner=call["owner"])


async def pause_schedule(call: Call) -> Series:
    """Stops firing. A run in progress goes on."""
    return await call.scheduler.pause(call["series"], owner=call["owner"])


async def resume_schedule(call: Call) -> Series:
    """Fires again, though not for the pause."""
    return await call.scheduler.resume(call["series"], owner=call["owner"])


async def cancel_schedule(call: Call) -> Series:
    """Archives a series and interrupts its run. Its history stays."""
    return await call.scheduler.cancel(call["series"], owner=call["owner"])


async def run_schedule(call: Call) -> Queued:
    """Asks for one extra run."""
    return Queued(await call.scheduler.run_now(call["series"], context=call["context"], owner=call["owner"]))


async def apply_routines(call: Call) -> Applied:
    """Declares the routines in a file that have changed since they were applied. None may give a command or a path."""
    now, tz = call.scheduler.clock.now(), call["tz"] or call.site.tz
    parse = partial(parse_routines, call["text"].removeprefix("\ufeff"), now=now, tz=tz, trusted=False)
    wanted = await anyio.to_thread.run_sync(parse)
    applied = await call.scheduler.routines.apply(
        [_in_place_of(call, await _holder(call, each), each) for each in wanted]
    )
    return Applied({each.series.id: each.name for each in applied if each.series})


async def pause_mission(call: Call) -> Changed:
    """Pauses every unfinished series of a mission."""
    return Changed(len(await call.scheduler.pause_mission(call["mission"])))


async def resume_mission(call: Call) -> Changed:
    """Resumes every unfinished series of a mission."""
    return Changed(len(await call.scheduler.resume_mission(call["mission"])))


async def cancel_mission(call: Call) -> Changed:
    """Cancels every unfinished series of a mission."""
    return Changed(len(await call.scheduler.cancel_mission(call["mission"])))


async def list_runs(call: Call) -> Page[Run]:
    """Lists the runs of every series or of one owner's, with those in progress."""
    return await _page_of_runs(call, None)


async def list_schedule_runs(call: Call) -> Page[Run]:
    """Lists one series' runs."""
    return await _page_of_runs(call, call["series"])


async def _page_of_runs(call: Call, series: str | None) -> Page[Run]:
    start, end = span_of(
        {name: call[name] for name in ("start", "end")}, call.site.tz, call.scheduler.clock.now()
    )
    filters = {name: call[name] for name in ("outcome", "owner", "lane", "order")}
    return await page(call, partial(call.scheduler.runs, series, start=start, end=end, **filters), _CURSOR)


async def list_running(call: Call) -> list[Run]:
    """The runs in progress, on every node."""
    return await call.scheduler.running()
