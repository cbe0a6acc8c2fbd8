"""Receivers on the command line: those that `serve` hosts, and where a series' reports will go."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

import click
from attrs import frozen

from ...actors.host import BOARD
from ...actors.host import DEFAULT_RECEIVER as DEFAULT
from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.schedule import Mode, Schedule, Target
from ...kernel.model.snapshots import Health, ReceiverHealth
from ...kernel.ports import Receiver
from ..display.views import relative
from ..hosting.declared import command_in
from ..hosting.declared_receivers import WEBHOOK_SECRET, ReceiverDescription, build_receivers, receiver_name
from ..routines import errors_in
from .commands import options
from .terminal import counted

VARIABLE = "WAKEFUL_NOTIFY"

_NAMED = re.compile(r"([^:/=]*)=(.*)", re.DOTALL)
_HOW = "Give `serve` --notify NAME=URL, or declare it under [receivers.NAME] in its routines file."

receiver_options = options(
    click.option(
        "--notify",
        metavar="[NAME=]URL",
        multiple=True,
        help="Send reports and alerts to this apprise URL, such as slack://... or mailtos://...; may be repeated.",
    ),
    click.option("--notify-exec", metavar="COMMAND", help="Run this for each report and alert."),
    click.option("--notify-url", metavar="URL", help="POST each report and alert here, signed."),
    click.option(
        "--alerts-to",
        metavar="NAME",
        multiple=True,
        help="Send alerts to this receiver, and not the default one; may be repeated.",
    ),
)


@frozen
class Source:
    """A receiver, and where it was given."""

    name: str
    place: str
    description: ReceiverDescription


@frozen
class Delivery:
    receivers: dict[str, Receiver]
    alerts: list[str] | None
    places: dict[str, str]  # where each was given

    def check(self, routine: Schedule) -> None:
        for name in _named_by(routine):
            if name not in self.receivers:
                raise InvalidInput("report", f"this serve has {_no_such(name, self.receivers)}")

    def remark(self) -> str:
        if not self.receivers:
            return (
                "No receiver is given, so reports and alerts wait in `wakeful inbox`. "
                "To have them sent to you, see --notify."
            )
        names = ", ".join(f"{name} (from {place})" for name, place in self.places.items())
        has_default = DEFAULT in self.receivers
        reports = f"go to {DEFAULT}" if has_default else "wait in `wakeful inbox`"
        alerts = f"go to {', '.join(self.alerts or ([DEFAULT] if has_default else self.receivers))}"
        return (
            f"Receivers: {names}. Reports that name none {reports}, and alerts {alerts}. "
            "Try one with `wakeful inbox test`."
        )


def delivery(flags: dict[str, Any], in_file: Mapping[str, ReceiverDescription]) -> Delivery:
    """Takes its own flags out of `flags`, and its secrets out of the environment.

    For each name, flags replace the environment, which replaces the file.
    """
    variables = {WEBHOOK_SECRET, *(each.variable for each in in_file.values() if each.variable)}
    secrets = {name: os.environ.pop(name, "").strip() for name in variables}
    filed = [Source(name, f"[receivers.{name}]", each) for name, each in in_file.items()]
    chosen = by_name(filed) | by_name(taken_from_environment()) | by_name(_from_flags(flags))
    receivers = {name: built(sources, secrets) for name, sources in chosen.items()}
    alerts = [receiver_name(name, "alerts_to") for name in flags.pop("alerts_to")]
    for name in alerts:
        if name not in receivers:
            raise InvalidInput("alerts_to", f"this serve has {_no_such(name, receivers)}")
    alerts = alerts or [name for name, each in in_file.items() if each.alerts]
    places = {name: " and ".join(each.place for each in sources) for name, sources in chosen.items()}
    return Delivery(receivers, list(dict.fromkeys(alerts)) or None, places)


def taken_from_environment() -> list[Source]:
    """WAKEFUL_NOTIFY is the default receiver, and WAKEFUL_NOTIFY_OPS is `ops`."""
    found = []
    for variable in sorted(name for name in os.environ if re.fullmatch(rf"{VARIABLE}(_\w+)?", name)):
        name = variable.removeprefix(VARIABLE)[1:].lower() or DEFAULT
        if url := os.environ.pop(variable).strip():
            found.append(Source(name, variable, ReceiverDescription("url", url)))
    return found


def _from_flags(flags: dict[str, Any]) -> list[Source]:
    found = []
    for number, given in enumerate(urls := flags.pop("notify"), 1):
        name, url = named.groups() if (named := _NAMED.fullmatch(given)) else (DEFAULT, given)
        place = f"--notify number {number}" if len(urls) > 1 else "--notify"
        found.append(Source(receiver_name(name, "notify"), place, ReceiverDescription("url", url)))
    if (line := flags.pop("notify_exec")) is not None:
        command = command_in(os.curdir, line, "notify_exec")
        found.append(Source(DEFAULT, "--notify-exec", ReceiverDescription("exec", command)))
    if (url := flags.pop("notify_url")) is not None:
        found.append(Source(DEFAULT, "--notify-url", ReceiverDescription("webhook", url)))
    return found


def by_name(sources: Iterable[Source]) -> dict[str, list[Source]]:
    grouped: dict[str, list[Source]] = {}
    for source in sources:
        grouped.setdefault(source.name, []).append(source)
    return grouped


def built(sources: Iterable[Source], secrets: Mapping[str, str]) -> Receiver:
    """The one receiver of a name, however many places it sends to."""
    from ..receivers.together import Together

    receivers = []
    for source in sources:
        with errors_in(source.place):
            receivers += build_receivers(source.description, secrets)
    return receivers[0] if len(receivers) == 1 else Together(receivers)


def _named_by(schedule: Schedule) -> Collection[str]:
    return () if isinstance(schedule.report, bool) else schedule.report


def receivers_of(schedule: Schedule) -> Collection[str]:
    return (DEFAULT,) if schedule.report is True else _named_by(schedule)


def _no_such(name: str, known: Collection[str]) -> str:
    has = f"It has {', '.join(known)}." if known else "It has none."
    return f"no receiver named {shown(name)}. {has}{suggestion(name.lower(), known) or f' {_HOW}'}"


def hosted_receivers(health: Health) -> list[str]:
    return [receiver.name for receiver in health.receivers if receiver.name != BOARD]


def receiver_state(receiver: ReceiverHealth, now: datetime) -> str:
    if receiver.error is None:
        return receiver.name
    since = f", first {relative(receiver.failing_since, now)}" if receiver.failing_since else ""
    again = (
        f" The next try is {relative(max(receiver.next_try_at, now), now)}." if receiver.next_try_at else ""
    )
    waiting = counted(receiver.waiting, "entry waits", "entries wait")
    return f"{receiver.name} fails{since}, and {waiting} for it.{again}\n  {receiver.error}"


def destination(schedule: Schedule, hosted: Collection[str]) -> str | None:
    """Where its reports go, given the receivers of the schedulers that are running."""
    if schedule.mode is Mode.TASK or schedule.target is Target.AMBIENT:
        return None
    if schedule.report is False:
        return "are off, and replies are kept in `wakeful schedule runs`"
    if schedule.report is True and DEFAULT not in hosted:
        return "wait in `wakeful inbox`, unless `wakeful serve` is given --notify URL to send them to you"
    return f"go to {', '.join(_named_by(schedule)) or 'the default receiver'}"


def unhosted(schedules: Iterable[Schedule], hosted: Collection[str]) -> list[str]:
    """Warnings that reports would wait for a receiver that nothing hosts."""
    names = dict.fromkeys(name for each in schedules for name in _named_by(each))
    return [
        f"Warning: no running scheduler has a receiver named {shown(name)}, so reports to it will wait in "
        f"`wakeful inbox`.{suggestion(name.lower(), hosted) or f' {_HOW}'}"
        for name in names
        if name not in hosted
    ]
