"""`wakeful next` and `simulate`: what would happen, with nothing changed."""

from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import anyio
import click

from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import dollars_text
from ...kernel.model.options import TRIGGER_OPTIONS, TRIGGERS
from ...kernel.model.parsing import parse_number, parse_schedule
from ...kernel.rules import cron_steps, timing
from ...kernel.state.spec import definition_of
from ...kernel.time import units
from ..display.views import describe, listens_for, local
from ..forecast import OVERSHOOT
from .commands import command, json_option, pass_invocation
from .flags import field_options, given_fields
from .invocation import Invocation, default_tz
from .listing import FIRST_SCREEN
from .screens import moment
from .terminal import Table, counted, progress, remark, say, say_json, say_pairs

if TYPE_CHECKING:
    from ..simulation import Simulation


@command(
    "next",
    examples="""
    wakeful next --cron "0 9 * * 1-5" --tz America/New_York
    wakeful next --cron "30 2 * * *" --tz Europe/Berlin --after 2031-03-29 --count 3 --json
    wakeful next --calendar "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=9" --skip-dates 2031-12-22
    wakeful next --at "tomorrow 9am" --tz Asia/Tokyo
    """,
)
@field_options(*TRIGGER_OPTIONS, "tz", "active_hours", "skip_dates", "until")
@click.option("--after", metavar="TIME", help="Start after this time, which may be past. Default: now.")
@click.option("--count", type=click.IntRange(1, 100_000), default=5, metavar="N", help="How many. Default 5.")
@json_option
def next_(after: str | None, count: int, as_json: bool, **flags: Any) -> None:
    """Print the times at which a trigger fires."""
    if not any(flags[name] for name in TRIGGERS):
        raise click.UsageError("Give a trigger, such as --cron, --interval or --calendar.")
    now = datetime.now(UTC)
    fields = given_fields(flags) | {"prompt": "next"}
    schedule = parse_schedule(fields, now=now, tz=default_tz())
    cron_steps.check(definition_of(schedule).spec)
    tz = schedule.trigger.tz
    since = now if after is None else units.instant(after, "after", tz, now)
    times = timing.upcoming(schedule, since)
    found = list(islice(times if after is None else (at for at in times if at > since), count))
    if as_json:
        say_json([at.astimezone(units.zone(tz)) for at in found])
    else:
        say("\n".join([describe(schedule), *(f"  {moment(at, tz, now)}" for at in found)]))
    if awaited := listens_for(schedule):
        remark(f"It {'also waits' if found else 'has no times, and waits'} for {awaited}.")
    elif not found and not as_json:
        remark("It never fires after that time.")


@command(
    examples="""
    wakeful simulate --days 30
    wakeful simulate --days 7 --usd-per-run 0.20 --json
    """
)
@click.option("--days", type=int, default=30, show_default=True, help="How far to look ahead.")
@click.option("--usd-per-run", metavar="USD", help="What to assume for a series that has no metered run yet.")
@click.option(
    "--signal",
    "signals",
    multiple=True,
    metavar="NAME=PER_DAY",
    help="How often a signal comes. May be repeated.",
)
@click.option("--all", "everything", is_flag=True, help=f"List every series, not the {FIRST_SCREEN} busiest.")
@json_option
@pass_invocation
def simulate(
    invocation: Invocation,
    days: int,
    usd_per_run: str | None,
    signals: tuple[str, ...],
    everything: bool,
    as_json: bool,
) -> None:
    """Forecast the store's runs and spend.

    It plays the real rules on a virtual clock, touches nothing, and calls no agent or monitor.
    """
    from .. import simulation

    invocation.operator_only("simulate the store")
    invocation.require_store()
    assumed = parse_number(usd_per_run, "usd")
    rates = dict(map(_signal_rate, signals))
    with progress("Days simulated") as report:
        work = partial(
            simulation.simulate, days=days, usd_per_run=assumed, signals_per_day=rates, progress=report
        )
        result = anyio.run(work, invocation.location)
    say_json(result) if as_json else _say(result, None if everything else FIRST_SCREEN)


def _signal_rate(text: str) -> tuple[str, float]:
    name, _, rate = text.rpartition("=")  # a name may have one too
    if not name:
        raise InvalidInput("signal", f"{shown(text)} is not a name and a number. Write it like ci-failed=4.")
    return name, parse_number(rate, "signal")


def _say(result: "Simulation", most: int | None) -> None:
    busiest = sorted(result.series, key=lambda series: -series.runs)[:most]
    if busiest:
        Table("SERIES", "RUNS", "SKIPS", "BUSIEST MINUTE", "EXPECTED", "CEILINGS", "WHEN").say(
            [
                series.name or series.id,
                f"{series.runs:,}",
                f"{series.skips:,}",
                f"{series.busiest_minute_runs:,}",
                _dollars(series.expected_usd, "unknown"),
                _dollars(series.worst_usd, "none"),
                series.description + (f"; skips: {series.skip_reason}" if series.skip_reason else ""),
            ]
            for series in busiest
        )
        say()
    if len(busiest) < len(result.series):
        remark(f"These are the busiest of {len(result.series):,} series. Add --all for the rest.")
    peak = result.busiest_minute
    flags = "--usd-per-run and --signal" if result.signals_left_out else "--usd-per-run"
    unknown = f"unknown for {result.unknown_series:,} series (see {flags})"
    if result.known_usd:
        unknown = f"{dollars_text(result.known_usd)}, and {unknown}"
    say(f"Over {counted(round(result.days), 'day')} from now")
    say_pairs(
        [
            ("Runs", f"{result.runs:,}" + f", and {result.skips:,} skipped" * bool(result.skips)),
            (
                "Busiest minute",
                f"{counted(result.busiest_minute_runs, 'run')} at {local(peak, default_tz())}"
                if peak
                else None,
            ),
            ("Expected", _dollars(result.expected_usd, unknown)),
            ("Ceilings", _dollars(result.worst_usd, "no dollar ceiling bounds it")),
        ]
    )
    if result.signals_left_out:
        say(
            f"Runs on these signals are left out: {', '.join(result.signals_left_out)}. "
            "Say how often each comes with --signal NAME=PER_DAY."
        )
    if result.worst_usd:
        say(OVERSHOOT)


def _dollars(usd: float | None, otherwise: str) -> str:
    return otherwise if usd is None else dollars_text(usd)
