"""What `serve` hosts, chosen by flags and the routines file: agents, sessions, monitors and who is notified."""

import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from attrs import evolve, frozen

from ...kernel.checks import label
from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.lane import Lane
from ...kernel.model.schedule import DEFAULT_LANE, Schedule
from ...kernel.ports import Monitor, SessionStore
from ..hosting import declared
from ..hosting.declared import AgentDescription, Surroundings
from ..routines import RoutinesFile, errors_in
from .commands import options
from .delivery import Delivery, delivery, receiver_options
from .flags import flag_of
from .invocation import Invocation
from .session import transcripts_of

if TYPE_CHECKING:
    from ..sessions.stored import StoredTranscripts

_AGENTS = ("exec", "acp", "agent", "url")
_DETAILS = ("allow", "model", "output", *declared.JSON_LINES)  # of the default agent
_SCOUTS = ("writable", "readable", "keep_env")  # of every agent that is a program
_SPELLINGS = {"program": "--agent NAME", "python": "--agent MODULE:ATTRIBUTE"}
_AGENT_SECRET = "WAKEFUL_AGENT_SECRET"
_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)
_EXISTING = click.Path(exists=True, resolve_path=True)

hosting_options = options(
    click.option(
        "--agent",
        metavar="NAME|MODULE:ATTRIBUTE",
        help="Agent: claude, codex, gemini, opencode or one from --load; or a Python function of a Wake.",
    ),
    click.option(
        "--allow",
        metavar="KIND",
        multiple=True,
        help="What it may do besides read: edit, execute, fetch, other or all; may be repeated.",
    ),
    click.option("--model", metavar="NAME", help="Its model, where a series names none."),
    click.option(
        "--exec", metavar="COMMAND", help="Agent: run this for each wake, with the prompt on stdin."
    ),
    click.option(
        "--output",
        type=click.Choice(["auto", "text", "jsonl"]),
        help="How to read its stdout. jsonl books cost as it streams. Default auto, or jsonl with the next four.",
    ),
    click.option("--reply-field", metavar="NAME", help="JSON field of the reply. Default result."),
    click.option("--cost-field", metavar="NAME", help="JSON field of the cost. Default total_cost_usd."),
    click.option("--tokens-field", metavar="NAME", help="JSON field of the token count."),
    click.option(
        "--cumulative/--per-step",
        default=None,
        help="Whether those two are running totals. Default: only total_cost_usd is.",
    ),
    click.option("--acp", metavar="COMMAND", help="Agent: drive this Agent Client Protocol program."),
    click.option("--url", metavar="URL", help="Agent: POST each wake here, signed."),
    click.option(
        "--lane-limit",
        metavar="[LANE=]N",
        multiple=True,
        help="Runs at once of the default agent, or of a named one, over all nodes; may be repeated.",
    ),
    click.option(
        "--lane-rate", metavar="[LANE=]RATE", multiple=True, help="Likewise for starts, such as 30/m."
    ),
    click.option(
        "--writable", type=_EXISTING, multiple=True, help="A path that scouts may write to; may be repeated."
    ),
    click.option(
        "--readable", type=_EXISTING, multiple=True, help="A path that scouts may see; may be repeated."
    ),
    click.option(
        "--keep-env",
        metavar="NAME",
        multiple=True,
        help="A variable that scouts may see, such as GH_TOKEN or 'AWS_*'; may be repeated.",
    ),
    click.option(
        "--transcripts",
        type=_FOLDER,
        help="Keep transcripts as files in this folder. Default: in the store, or beside a JSON queue.",
    ),
    click.option("--jcode-home", type=_FOLDER, help="Use jcode's sessions in this folder, not transcripts."),
    click.option(
        "--monitor", metavar="NAME=COMMAND", multiple=True, help="Register a monitor; may be repeated."
    ),
    receiver_options,
)


@frozen
class Hosting:
    agent: Lane
    agents: dict[str, Lane]
    sessions: "SessionStore | StoredTranscripts"
    monitors: dict[str, Monitor]
    delivery: Delivery
    remarks: list[str]  # for the operator, at start

    def check(self, routine: Schedule) -> None:
        """Raises if the routine names an agent, a receiver or a monitor that is not here."""
        with errors_in(f"routine {shown(routine.name)}"):
            self.delivery.check(routine)
            if routine.agent is not None and routine.agent not in self.agents:
                raise _unknown_agent(routine.agent, self.agents, "Declare it under [agents.NAME].")
            if isinstance(routine.monitor, str) and routine.monitor not in self.monitors:
                raise InvalidInput(
                    "monitor",
                    f"{shown(routine.monitor)} is not registered. Add --monitor NAME=COMMAND, "
                    'or write a command as a list: ["git", "status"].',
                )


def hosting(invocation: Invocation, flags: dict[str, Any], file: RoutinesFile | None) -> Hosting:
    """Takes its own flags out of `flags`, and the secrets out of the environment."""
    secrets = {_AGENT_SECRET: os.environ.pop(_AGENT_SECRET, "").strip()}
    sending = delivery(flags, file.receivers if file else {})  # first, since importing an agent runs its code
    scouts = {name: list(given) for name in _SCOUTS if (given := flags.pop(name))}
    host = Surroundings(
        invocation.location,
        invocation.beside("acp"),
        partial(declared.signing_secret, secrets, _AGENT_SECRET, "an agent at a URL"),
        scouts,
    )
    present, absent = _coding_agents()
    named = {name: declared.describe({"program": name}, os.curdir) for name in present}
    named |= file.agents if file else {}
    name, flagged = _default_agent(flags, named)
    if flagged is not None:
        named.pop(DEFAULT_LANE, None)  # the flag takes the place of the file's
        named[name] = flagged
    _apply_lane_flags(flags, named, name)
    agents = {}
    for each, description in named.items():
        with errors_in(f"agent {shown(each)}"):
            agents[each] = declared.build(description, host)
    default = agents.get(name)
    agents.pop(DEFAULT_LANE, None)
    sessions, remark = _sessions(invocation, flags, agentless=default is None, others=bool(agents))
    return Hosting(
        default or Lane(declared.no_agent),
        agents,
        sessions,
        dict(_monitor(each, scouts) for each in flags.pop("monitor")),
        sending,
        [_offer(agents, name, [each for each in absent if each not in agents]), remark, sending.remark()],
    )


def _coding_agents() -> tuple[list[str], list[str]]:
    """Those that are on PATH, and those that are not."""
    present = [name for name in declared.coding_agents() if shutil.which(name)]
    return present, [name for name in declared.coding_agents() if name not in present]


def _default_agent(
    flags: dict[str, Any], named: Mapping[str, AgentDescription]
) -> tuple[str, AgentDescription | None]:
    """The lane of the series that name no agent, and its agent if the flags give one."""
    kind, value = _one_of(flags, *_AGENTS)
    details = {name: given for name in _DETAILS if (given := flags.pop(name)) not in (None, ())}
    if kind is None:
        declared.check_details(None, details, _spell)
        return DEFAULT_LANE, None
    if kind != "agent" or (value not in named and (":" in value or value.endswith(".py"))):
        table = {"python" if kind == "agent" else kind: value, **details}
        return DEFAULT_LANE, declared.describe(table, os.getcwd(), _spell)
    if (base := named.get(value)) is None:
        raise _unknown_agent(value, named, "For a Python function, write MODULE:ATTRIBUTE.")
    flagged = declared.describe({base.kind: base.target, **details}, base.folder, _spell)
    return value, evolve(base, details={**base.details, **flagged.details})


def _apply_lane_flags(flags: dict[str, Any], agents: dict[str, AgentDescription], default: str) -> None:
    """They take the place of the file's limits. `default` is the default agent's name in `agents`."""
    for key in ("limit", "rate"):
        for given in flags.pop(f"lane_{key}"):
            name, _, value = (part.strip() for part in given.rpartition("="))
            name = default if name in ("", DEFAULT_LANE) else name
            if (agent := agents.get(name)) is None:
                fix = f"Write --lane-{key} NAME={value}."
                if name == DEFAULT_LANE:
                    raise InvalidInput(f"lane_{key}", f"no default agent is given (see --agent). {fix}")
                raise _unknown_agent(name, agents, fix)
            agents[name] = evolve(agent, lane={**agent.lane, key: declared.lane_setting(key, value)})


def _spell(key: str) -> str:
    return _SPELLINGS.get(key) or flag_of(key)


def _unknown_agent(name: str, hosted: Mapping[str, object], fix: str) -> InvalidInput:
    _, absent = _coding_agents()
    if name in absent:
        return InvalidInput("agent", declared.not_installed(name))
    here = f"It has {', '.join(hosted)}." if hosted else "It has none by name."
    hint = suggestion(name.lower(), [*hosted, *absent]) or f" {fix}"
    return InvalidInput("agent", f"this serve has no agent named {shown(name)}. {here}{hint}")


def _offer(agents: Mapping[str, Lane], default: str, absent: list[str]) -> str:
    names = ", ".join(f"{name} (the default)" if name == default else name for name in agents)
    missing = f" Not on PATH: {', '.join(absent)}. Restart serve after installing one." if absent else ""
    return f"Named agents: {names or 'none'}.{missing}"


def _one_of(flags: dict[str, Any], *names: str) -> tuple[str | None, Any]:
    given = {name: value for name in names if (value := flags.pop(name)) is not None}
    if len(given) > 1:
        raise click.UsageError(f"{' and '.join(map(flag_of, given))} are given together. Choose one.")
    return next(iter(given.items()), (None, None))


def _program(line: str, name: str) -> list[str]:
    return declared.installed(declared.command_in(os.curdir, line, name), name)


def _sessions(
    invocation: Invocation, flags: dict[str, Any], *, agentless: bool, others: bool
) -> tuple["SessionStore | StoredTranscripts", str]:
    kind, folder = _one_of(flags, "transcripts", "jcode_home")
    if kind == "jcode_home":
        from ..sessions.jcode import JcodeSessions

        if agentless:
            raise click.UsageError(
                "--jcode-home records no wakes, so it needs an agent, such as --agent, --exec or --acp."
            )
        return JcodeSessions(folder), f"Sessions are jcode's, in {folder}."
    from ..sessions.stored import StoredTranscripts

    if kind is not None:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InvalidInput(
                "transcripts", f"{nearest} is not a folder that you can write to. Name another."
            )
    limits = {name: flags[name] for name in ("history_runs", "history_age") if flags[name] is not None}
    kept = transcripts_of(invocation, folder, **limits)
    wakes = "wakes that name none" if others else "wakes"
    what = (
        f"No default agent is given (see --agent), so {wakes} are written to transcripts"
        if agentless
        else "Transcripts are"
    )
    if not isinstance(kept, StoredTranscripts):
        return kept, f"{what} in {kept.folder}"
    earlier = f" Earlier ones are read from {kept.folder}" if kept.folder else ""
    return kept, f"{what} in the store. `wakeful session show NAME` prints one.{earlier}"


def _monitor(given: str, scouts: Mapping[str, list[str]]) -> tuple[str, Monitor]:
    from ..process.children import run_monitor

    name, equals, line = given.partition("=")
    if not equals:
        raise InvalidInput("monitor", f"{shown(given)} has no name. Write it like prs='gh pr list'.")
    readable, keep_env = scouts.get("readable", ()), scouts.get("keep_env", ())
    run = partial(run_monitor, _program(line, "monitor"), readable=readable, keep_env=keep_env)
    return label("monitor", name) or "", run
