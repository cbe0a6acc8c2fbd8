"""`wakeful schedule`: making, reading and changing series."""

import sys
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import click

from ...kernel.errors import NotFound, shown
from ...kernel.model.parsing import parse_schedule
from ...kernel.model.schedule import DEFAULT_LANE, Schedule
from ...kernel.model.snapshots import Health, Series, Status
from ..display.views import awaits, next_times, relative, view
from ..forecast import forecast_in
from . import backfill, delivery, finding, screens, single_runs, workplaces
from .caller import Caller
from .commands import Group, json_option, pass_invocation
from .flags import (
    complete_series,
    fields_from,
    owner_option,
    schedule_options,
    with_members,
    with_mission_mode,
)
from .invocation import Invocation, default_tz
from .lanes import remark_on_stoppages
from .local_time import zone_hint
from .terminal import counted, remark, say, say_json, say_pairs

_series = partial(click.argument, "series", shell_complete=complete_series)


@click.group(
    cls=Group,
    examples="""
    wakeful schedule create --session ci --interval 15m --message "poll CI"
    wakeful schedule ls
    wakeful schedule runs nightly
    """,
)
def schedule() -> None:
    """Create, list and change series. SERIES is an id or a name, with --owner if an agent made it."""


@schedule.command(
    examples="""
    wakeful schedule create --agent claude --cwd ~/src/app --cron "0 2 * * *" \\
        --run-budget 0.50 --message "Review today's commits"
    wakeful schedule create --session ops --cron "0 2 * * *" --tz Europe/Berlin \\
        --message "run nightly check" --name nightly --run-budget 0.50
    wakeful schedule create --session ci --interval 15m --message "poll CI"
    wakeful schedule create --session db --at 2031-07-05T08:00 --message "run migration"
    wakeful schedule create --interval 1m --monitor "gh pr list" --message "triage these"
    wakeful schedule create --calendar "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9" \\
        --skip-dates holidays:US --message "plan the sprint"
    wakeful schedule create --after-series nightly --after-on failed --message "find out why"
    wakeful schedule create --any --cron @daily --on-signal ci-failed --debounce 30s --message "triage CI"
    """
)
@schedule_options
@json_option
@pass_invocation
def create(invocation: Invocation, /, as_json: bool, **flags: Any) -> None:
    """Add a series, or update the one that has this --name.

    Give a prompt and a trigger: --cron, --calendar, --interval, --at, --heartbeat, --on-signal or --after-series.
    With --any, give several. A free lane needs no prompt.
    """
    fields = fields_from(flags)
    wanted = _parse(invocation, _completed(invocation, fields))

    async def work(caller: Caller) -> _Confirmation:
        [(change, series)] = await caller.declare([wanted])
        return await _confirmation(caller, series, "created" if change == "added" else change)

    _confirm(invocation.run(work, if_missing="create"), fields, as_json)


@schedule.command(examples="wakeful schedule show nightly")
@_series()
@owner_option()
@json_option
@pass_invocation
def show(invocation: Invocation, series: str, owner: str | None, as_json: bool) -> None:
    """Print one series in full."""

    async def work(caller: Caller) -> None:
        found = await caller.get(series, owner)
        if as_json:
            say_json(found)
        else:
            balance = None if found.broken else await caller.scheduler.budgets.get(f"series:{found.id}")
            latest = next(iter(await caller.scheduler.runs(found, limit=1)), None)
            forecast = await _forecast(caller, found)
            screens.say_series(found, caller.scheduler.clock.now(), forecast, balance, latest)

    invocation.run(work)


@schedule.command(
    examples="""
    wakeful schedule edit nightly --cron "30 3 * * *"
    wakeful schedule edit nightly --timeout 10m --unset until --unset monitor
    """
)
@_series()
@schedule_options
@click.option(
    "--unset", metavar="OPTION", multiple=True, help="Put an option back to its default; may be repeated."
)
@json_option
@pass_invocation
def edit(invocation: Invocation, /, series: str, unset: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Change some options, and keep the rest, the history and the spend.

    --owner says whose series is meant. An owner cannot be changed.
    """
    owner = flags["owner"]
    fields = fields_from(flags | {"owner": None}, unset)
    if not fields:
        raise click.UsageError("Nothing to change. Give an option such as --interval 1h, or --unset OPTION.")

    async def work(caller: Caller) -> _Confirmation:
        before = await caller.get(series, owner)
        # Nothing of a broken series can be kept, so the flags must be a whole schedule.
        if before.broken and not caller.key:
            kept = {"name": before.schedule.name, "owner": before.schedule.owner}
            after = await caller.scheduler.update(
                before, _parse(invocation, _completed(invocation, kept | fields))
            )
        else:
            edits = _completed(invocation, fields, before.schedule)
            after = await caller.edit(before, partial(_parse, invocation, edits))
        return await _confirmation(
            caller, after, "unchanged" if after.schedule == before.schedule else "updated"
        )

    _confirm(invocation.run(work), fields, as_json)


def _add_switch(verb: str, done: str, summary: str) -> None:
    @schedule.command(
        verb,
        help=summary,
        examples=f"wakeful schedule {verb} nightly\nwakeful schedule {verb} --mission launch",
    )
    @_series(required=False)
    @owner_option()
    @click.option("--mission", help="Every unfinished series of this mission.")
    @json_option
    @pass_invocation
    def switch(
        invocation: Invocation, series: str | None, owner: str | None, mission: str | None, as_json: bool
    ) -> None:
        if (series is None) == (mission is None):
            raise click.UsageError("Give either SERIES or --mission NAME.")

        async def work(caller: Caller) -> list[Series]:
            scheduler, whose = caller.scheduler, caller.whose(owner)
            if series is not None:
                return [await caller.switch(verb, await caller.get(series, owner))]
            if whose is None:
                return list(await getattr(scheduler, f"{verb}_mission")(mission))
            own = await scheduler.list(status=(Status.ACTIVE, Status.PAUSED), mission=mission, owner=whose)
            return [await caller.switch(verb, each) for each in own if not each.broken]

        changed = invocation.run(work)
        if not changed:
            raise NotFound(f"The mission {shown(mission)} has no unfinished series. Check its name.")
        if as_json:
            say_json(changed if series is None else changed[0])
        elif series is None:
            say(f"{done} {counted(len(changed), 'series', 'series')} of mission {mission}.")
        else:
            due, awaited = changed[0].next_run_at, awaits(changed[0])
            say(
                f"{done} {screens.title(changed[0])}."
                + (f" Next run {relative(due, datetime.now(UTC))}." if due else "")
                + (f" It waits for {awaited}." if awaited else "")
            )


_add_switch("pause", "Paused", "Stop firing until resumed. A run in progress goes on.")
_add_switch("resume", "Resumed", "Fire again, without making up for the pause.")
_add_switch("cancel", "Cancelled", "End a series and interrupt its run. Its history stays.")


@schedule.command(examples="wakeful schedule destroy nightly")
@_series()
@owner_option()
@click.option("--yes", "-y", is_flag=True, help="Do not ask. Only a terminal is asked.")
@json_option
@pass_invocation
def destroy(invocation: Invocation, series: str, owner: str | None, yes: bool, as_json: bool) -> None:
    """Delete a series and its history."""
    found = invocation.run(lambda caller: caller.get(series, owner))
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        click.confirm(f"Delete {found.id} and its history for good?", abort=True, err=True)
    invocation.run(lambda caller: caller.api.destroy(found))
    say_json(found) if as_json else say(f"Destroyed {screens.title(found)}.")


@schedule.command(examples='wakeful schedule run nightly --context "build 812 failed"')
@_series()
@owner_option()
@click.option("--context", help="Text for this run's prompt, where it is quoted as data.")
@json_option
@pass_invocation
def run(invocation: Invocation, series: str, owner: str | None, context: str | None, as_json: bool) -> None:
    """Ask for one extra run now, even of a paused series."""
    invocation.operator_only("start extra runs, which would get round the one-minute floor")

    async def work(caller: Caller) -> None:
        found = await caller.get(series, owner)
        key = await caller.scheduler.run_now(found, context=context)
        if as_json:
            say_json({"series_id": found.id, "key": key})
        else:
            say(f"Asked for a run of {found.schedule.name or found.id}. Its key is {key}.")
        remark_on_stoppages(await caller.status(), found.schedule.agent or DEFAULT_LANE)

    invocation.run(work)


schedule.add_command(finding.ls)
schedule.add_command(finding.runs)
schedule.add_command(single_runs.logs)
schedule.add_command(single_runs.stop)
schedule.add_command(backfill.backfill)


def _completed(
    invocation: Invocation, fields: dict[str, Any], base: Schedule | None = None
) -> dict[str, Any]:
    """The fields with their folder, which is checked. It may run git, so it comes before any transaction."""
    if invocation.key:
        workplaces.refuse_inside_a_run(fields)
        return fields
    fields = workplaces.with_present_folder(fields, base)
    if fields.get("cwd") or fields.get("worktree"):
        workplaces.check_folder(_parse(invocation, fields, base))
    return fields


def _parse(invocation: Invocation, fields: dict[str, Any], base: Schedule | None = None) -> Schedule:
    """A new schedule, or with `base` an edited one."""
    now, trusted = datetime.now(UTC), not invocation.key
    return parse_schedule(
        with_members(with_mission_mode(fields, base), base),
        now=now,
        tz=default_tz(),
        base=base,
        trusted=trusted,
    )


class _Confirmation(NamedTuple):
    change: str
    series: Series
    forecast: str | None
    shortage: str | None  # why there is no room for its next run
    health: Health


async def _forecast(caller: Caller, series: Series) -> str | None:
    if series.broken or not (series.next_run_at or awaits(series)):
        return None
    return (await forecast_in(caller.scheduler, series)).line()


async def _confirmation(caller: Caller, series: Series, change: str) -> _Confirmation:
    forecast, shortage = await _forecast(caller, series), await caller.scheduler.budgets.shortage(series)
    return _Confirmation(change, series, forecast, shortage, await caller.status())


def _confirm(confirmation: _Confirmation, typed: dict[str, Any], as_json: bool) -> None:
    change, series, forecast, shortage, health = confirmation
    now, receivers = datetime.now(UTC), delivery.hosted_receivers(health)
    if as_json:
        told = {"change": change, "next_times": next_times(series, now), "forecast": forecast}
        say_json(view(series) | told | {"shortage": shortage, "scheduler_running": health.running})
    else:
        say(f"{change.title()}{':' * (change == 'unchanged')} {screens.title(series)}")
        reports = delivery.destination(series.schedule, receivers)
        say_pairs([*screens.summary(series, now), ("Reports", reports), ("Forecast", forecast)])
    if hint := zone_hint(typed, series, now):
        remark(hint)
    if shortage:
        remark(f"Warning: {shortage}")
    for line in delivery.unhosted([series.schedule], receivers):
        remark(line)
    if warning := workplaces.unhosted(series.schedule.agent, health.nodes):
        remark(warning)
    remark_on_stoppages(health, series.schedule.agent or DEFAULT_LANE)
