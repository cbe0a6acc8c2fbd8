"""The one parser: flat fields, as a command line, a file, a form or a model gives them, to a `Schedule`."""

import re
import shlex
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from attrs import asdict
from attrs import fields as attributes

from . import codec, times
from .budget import DIMENSIONS, Budget
from .errors import InvalidInput, shown, suggestion
from .schedule import Schedule
from .triggers import Cron, Every, Heartbeat, Once, Trigger


class Field(NamedTuple):
    kind: str  # text, choice, duration, time, count, flag, monitor, budget or object
    help: str


FIELDS = {
    "cron": Field("text", "Five-field cron expression, such as '0 9 * * 1-5'."),
    "interval": Field("duration", "Time between runs: seconds, or text such as 15m."),
    "at": Field("time", "Run once at this ISO 8601 time, or 'in 10m'."),
    "heartbeat": Field("duration", "Like interval, but starts at boot."),
    "start": Field("time", "An interval's first run."),
    "slowest": Field("duration", "Let a silent heartbeat slow down as far as this."),
    "tz": Field("text", "IANA zone of the cron, of active hours and of times without an offset."),
    "prompt": Field("text", "What the agent should do."),
    "name": Field("text", "A name to use in place of the id. Declaring it again updates the series."),
    "session": Field("text", "The session to wake, or the parent of spawned runs."),
    "target": Field("choice", "resume (default with a session), spawn (default without) or ambient."),
    "mode": Field("choice", "message (default), task, mission, or monitor for a job with no agent."),
    "mission": Field("text", "The mission whose budget it shares."),
    "owner": Field("text", "The user or session that it belongs to."),
    "priority": Field("choice", "high, normal or low: who goes first when slots are short."),
    "max_iterations": Field("count", "Complete after this many runs."),
    "until": Field("time", "Nothing falls due after this time."),
    "active_hours": Field("text", "Run only within these hours, such as 09:00-17:00."),
    "stagger": Field("duration", "Delay each run by a stable amount within this window."),
    "max_lateness": Field("duration", "Skip an occurrence that is later than this."),
    "timeout": Field("duration", "Interrupt a run after this long (default 30m)."),
    "retries": Field("count", "Further attempts after a failure, timeout or crash (default 0)."),
    "monitor": Field("monitor", "A check that runs first. Empty or unchanged output calls no agent."),
    "monitor_timeout": Field("duration", "Fail the run if its monitor takes longer (default 1m)."),
    "carry_reply": Field("flag", "Give each wake the previous run's reply."),
    "run_budget": Field("budget", "Ceiling for one run: 0.50, or usd=0.50,tokens=20000,steps=30."),
    "daily_budget": Field("budget", "Ceiling for a UTC day; may also limit runs."),
    "total_budget": Field("budget", "Ceiling for the life of the series; may also limit runs."),
    "shape": Field("choice", "ship (default), or scout to run behind a read-only fence."),
    "metadata": Field("object", "A JSON object that is handed to the agent."),
}
TRIGGERS = ("cron", "interval", "at", "heartbeat")
ALIASES = {"message": "prompt", "every": "interval", "timezone": "tz"}

_OPTIONS = [a for a in attributes(Schedule) if a.kw_only]


def parse_schedule(
    given: Mapping[str, Any],
    *,
    now: datetime,
    tz: str = "UTC",
    base: Schedule | None = None,
    trusted: bool = False,
) -> Schedule:
    """With `base`, the fields are edits to it, and None puts one back to its default.

    Only a `trusted` source may give a command as its monitor, or change a series that has one.
    """
    edits = canonical(given)
    values = fields_of(base) if base else {}
    if any(edits.get(name) is not None for name in TRIGGERS):
        for name, companion in zip(TRIGGERS, ("", "start", "", "slowest"), strict=True):
            values.pop(name, None)
            if edits.get(name) is None:
                values.pop(companion, None)
    if base and "target" not in edits and base.target == _default_target(values):
        del values["target"]  # it was never chosen, so it follows the session
    values = {name: value for name, value in (values | edits).items() if value is not None}
    tz = times.zone(values.pop("tz", tz)).key
    for name, value in values.items():
        kind = FIELDS[name].kind
        if kind == "time":
            values[name] = times.instant(value, name, tz, now)
        elif kind in _READERS:
            values[name] = _READERS[kind](value, name)
    schedule = Schedule(_trigger(values, tz), values.pop("prompt", ""), **values)
    if not trusted and isinstance(schedule.monitor, tuple):
        if base is None or schedule.monitor != base.monitor:
            raise InvalidInput(
                "monitor", "a command cannot be given here. Name a monitor that the host registered."
            )
        if (schedule.shape, schedule.metadata) != (base.shape, base.metadata):
            raise InvalidInput(
                "shape", "this series runs a command, so only the host can change its shape or metadata."
            )
    return schedule


def fields_of(schedule: Schedule) -> dict[str, Any]:
    """The fields that are set, as JSON values that `parse_schedule` reads back to an equal schedule."""
    trigger = schedule.trigger
    values: dict[str, Any]
    if isinstance(trigger, Cron):
        values = {"cron": trigger.expr}
    elif isinstance(trigger, Every):
        values = {"interval": trigger.period, "start": trigger.start}
    elif isinstance(trigger, Heartbeat):
        values = {"heartbeat": trigger.period, "slowest": trigger.slowest}
    else:
        values = {"at": trigger.at}
    values |= {"tz": trigger.tz, "prompt": schedule.prompt}
    for option in _OPTIONS:
        if (value := getattr(schedule, option.name)) not in (option.default, {}):
            values[option.name] = value
    return {name: _plain(value, trigger.tz) for name, value in values.items() if value is not None}


def parse_budget(value: object, name: str) -> Budget:
    """A number of dollars, a table, text such as "usd=0.50,tokens=20000", or "unlimited"."""
    if isinstance(value, Budget):
        return value
    if isinstance(value, str):
        if value.strip().lower() == "unlimited":
            return Budget()
        parts = re.split(r"[,;\s]+(?=[a-z]+\s*=)", value[:500].strip().lower())
        value = {
            (key or "usd").strip(): amount for key, _, amount in (part.rpartition("=") for part in parts)
        }
    elif not isinstance(value, Mapping):
        value = {"usd": value}
    for key in value:
        if key not in DIMENSIONS:
            hint = suggestion(str(key), DIMENSIONS)
            raise InvalidInput(name, f"{shown(key)} is not one of {', '.join(DIMENSIONS)}.{hint}")
    try:
        return Budget(**{key: parse_number(amount, key) for key, amount in value.items()})
    except InvalidInput as error:
        raise InvalidInput(name, str(error)) from None


def parse_number(value: Any, name: str) -> Any:
    """A number from text, with a dollar sign or thousands separators if they leave one meaning."""
    if not isinstance(value, str):
        return value
    text = value.strip().removeprefix("$" if name == "usd" else "").replace("_", "")
    if re.fullmatch(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?", text):
        text = text.replace(",", "")
    thousands = name != "usd" and re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text)  # 20.000: twenty, or not?
    if thousands or not re.fullmatch(r"-?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20})", text):
        example = "0.50" if name == "usd" else "20000"
        raise InvalidInput(name, f"{shown(value)} is not a plain number. Write it like {example}.")
    return float(text) if "." in text else int(text)


def split_command(line: str, name: str) -> list[str]:
    """A command line as an argument list. No shell will run it, so shell syntax is refused."""
    try:
        arguments = shlex.split(line)
        bare = shlex.shlex(line, punctuation_chars=True)
        bare.whitespace_split, bare.commenters = True, ""
        operators = [word for word in bare if word in ("|", "||", "&&", ";", ">", ">>", "<", "&", ">&")]
    except ValueError as error:
        raise InvalidInput(name, f"{shown(line)} cannot be split into arguments: {error}.") from None
    if not arguments:
        raise InvalidInput(name, "the command is empty. Name a program.")
    if operators:
        raise InvalidInput(name, f"{operators[0]!r} needs a shell, and none is used. Write: sh -c '...'")
    return arguments


def canonical(given: Mapping[str, Any]) -> dict[str, Any]:
    """The same fields under their own names, without aliases."""
    values: dict[str, Any] = {}
    for key, value in given.items():
        name = str(key).strip().lower().replace("-", "_")
        name = ALIASES.get(name, name)
        if name not in FIELDS:
            hint = suggestion(name, [*FIELDS, *ALIASES]) or f" The fields are: {', '.join(FIELDS)}."
            raise InvalidInput(shown(key).strip("'"), f"there is no such field.{hint}")
        if name in values:
            raise InvalidInput(name, f"it is given twice, once as {shown(key)}. Keep one.")
        values[name] = value
    return values


def _default_target(values: Mapping[str, Any]) -> str:
    return "resume" if values.get("session") or values.get("mode") == "mission" else "spawn"


def _trigger(values: dict[str, Any], tz: str) -> Trigger:
    named = [name for name in TRIGGERS if name in values]
    if len(named) != 1:
        problem = f"{' and '.join(named)} are given together" if named else "there is none"
        raise InvalidInput("trigger", f"{problem}. Give exactly one of {', '.join(TRIGGERS)}.")
    kind = named[0]
    for option, belongs_to in (("start", "interval"), ("slowest", "heartbeat")):
        if option in values and kind != belongs_to:
            raise InvalidInput(option, f"it goes with {belongs_to}, not with {kind}. Leave it out.")
    value = values.pop(kind)
    if kind == "cron":
        return Cron(value, tz)
    if kind == "interval":
        return Every(value, values.pop("start", None), tz=tz)
    if kind == "heartbeat":
        times.duration(value, "heartbeat", least=times.SECOND)
        return Heartbeat(value, values.pop("slowest", None), tz=tz)
    return Once(value, tz=tz)


def _flag(value: object, name: str) -> object:
    words = {"true": True, "yes": True, "false": False, "no": False}
    return words.get(value.strip().lower(), value) if isinstance(value, str) else value


def _object(value: object, name: str) -> object:
    try:
        return codec.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise InvalidInput(name, f'it is not JSON ({error}). Write it like {{"team": "ops"}}.') from None


_READERS: dict[str, Callable[[Any, str], Any]] = {
    "count": parse_number,
    "budget": parse_budget,
    "flag": _flag,
    "object": _object,
}


def _plain(value: Any, tz: str) -> Any:
    if isinstance(value, timedelta):
        return times.duration_text(times.duration(value, "duration"))
    if isinstance(value, datetime):
        return value.astimezone(times.zone(tz)).isoformat()
    if isinstance(value, Budget):
        return {key: amount for key, amount in asdict(value).items() if amount is not None}
    if isinstance(value, tuple):
        return list(value)
    return str(value) if isinstance(value, str) else value
