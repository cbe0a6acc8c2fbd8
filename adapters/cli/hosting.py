"""What `serve` hosts, chosen by flags: the agent, its sessions, monitors and who is notified."""

import importlib
import inspect
import os
import sys
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click
from attrs import frozen

from ...kernel.checks import label
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.parsing import split_command
from ...kernel.model.wake import Agent, Wake
from ...kernel.ports import Monitor, Receiver, SessionStore
from .commands import options
from .flags import flag_of
from .invocation import Invocation, data_folder

_AGENTS = ("exec", "acp", "agent", "url")
_JSON_LINES = ("reply_field", "cost_field", "tokens_field", "cumulative")
_GOES_WITH = {
    **dict.fromkeys(("output", *_JSON_LINES), ("exec",)),
    "writable": ("exec", "acp"),
    "allow": ("acp",),
}
_SECRETS = ("WAKEFUL_AGENT_SECRET", "WAKEFUL_WEBHOOK_SECRET")
_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)

hosting_options = options(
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
    click.option(
        "--writable",
        type=click.Path(exists=True, resolve_path=True),
        multiple=True,
        help="A path that scouts may write to; may be repeated.",
    ),
    click.option("--acp", metavar="COMMAND", help="Agent: drive this Agent Client Protocol program."),
    click.option(
        "--allow",
        metavar="KIND",
        multiple=True,
        help="A kind of ACP tool to permit, or all; may be repeated.",
    ),
    click.option(
        "--agent", metavar="MODULE:ATTRIBUTE", help="Agent: an async Python function that takes a Wake."
    ),
    click.option("--url", metavar="URL", help="Agent: POST each wake here, signed."),
    click.option("--transcripts", type=_FOLDER, help="Where transcripts go. Default: beside the store."),
    click.option("--jcode-home", type=_FOLDER, help="Use jcode's sessions in this folder, not transcripts."),
    click.option(
        "--monitor", metavar="NAME=COMMAND", multiple=True, help="Register a monitor; may be repeated."
    ),
    click.option("--notify-exec", metavar="COMMAND", help="Run this for each report and alert."),
    click.option("--notify-url", metavar="URL", help="POST each report and alert here, signed."),
)


@frozen
class Hosting:
    agent: Agent
    sessions: SessionStore
    monitors: dict[str, Monitor]
    notify: Receiver | None
    remarks: list[str]  # for the operator, at start


def hosting(invocation: Invocation, flags: dict[str, Any]) -> Hosting:
    """Takes its own flags out of `flags`, and the signing secrets out of the environment."""
    secrets = {name: os.environ.pop(name, "").strip() for name in _SECRETS}
    kind, value = _one_of(flags, *_AGENTS)
    details = {name: given for name in _GOES_WITH if (given := flags.pop(name)) not in (None, ())}
    for name in details:
        if kind not in _GOES_WITH[name]:
            raise click.UsageError(
                f"{flag_of(name)} goes with {' or '.join(map(flag_of, _GOES_WITH[name]))}."
            )
    sessions, remark = _sessions(invocation, flags, agentless=kind is None)
    return Hosting(
        _agent(invocation, kind, value, details, secrets),
        sessions,
        dict(map(_monitor, flags.pop("monitor"))),
        _receiver(flags, secrets),
        [remark],
    )


def _one_of(flags: dict[str, Any], *names: str) -> tuple[str | None, Any]:
    given = {name: value for name in names if (value := flags.pop(name)) is not None}
    if len(given) > 1:
        raise click.UsageError(f"{' and '.join(map(flag_of, given))} are given together. Choose one.")
    return next(iter(given.items()), (None, None))


def _secret(secrets: dict[str, str], name: str, flag: str) -> str:
    if not secrets[name]:
        raise InvalidInput(
            name,
            f"{flag} signs its requests with it, and it is not set. "
            f"Make one, and give it to the receiver too: export {name}=whsec_$(openssl rand -base64 24)",
        )
    return secrets[name]


def _beside_store(invocation: Invocation, name: str) -> Path:
    path = invocation.path
    return path.with_name(f"{path.name}.{name}") if path else data_folder() / name


def _agent(
    invocation: Invocation, kind: str | None, value: str, details: dict[str, Any], secrets: dict[str, str]
) -> Agent:
    if kind == "exec":
        from ..agents.command import CommandAgent

        if details.keys() & _JSON_LINES:
            details.setdefault("output", "jsonl")
        return CommandAgent(_program(value, "exec"), store=invocation.location, **details)
    if kind == "acp":
        from ..agents.acp import AcpAgent

        state = _beside_store(invocation, "acp")
        return AcpAgent(_program(value, "acp"), state=state, store=invocation.location, **details)
    if kind == "url":
        from ..agents.http import HttpAgent

        return HttpAgent(value, secret=_secret(secrets, "WAKEFUL_AGENT_SECRET", "--url"))
    return _imported(value) if kind == "agent" else _no_agent


async def _no_agent(wake: Wake) -> None:
    """The session store has written the wake down, and that is all."""
    await wake.spend(usd=0)


def _program(line: str, name: str) -> list[str]:
    import shutil

    arguments = split_command(line, name)
    if shutil.which(arguments[0]) is None:
        raise InvalidInput(
            name, f"{shown(arguments[0])} is not a program that can be run. Check it and PATH."
        )
    return arguments


def _imported(reference: str) -> Agent:
    module, _, attribute = reference.partition(":")
    if not module or not attribute or module.endswith(".py"):
        raise InvalidInput(
            "agent", f"{shown(reference)} is not MODULE:ATTRIBUTE. For bot.py, write bot:agent."
        )
    sys.path.insert(0, os.getcwd())
    try:
        agent: Agent = reduce(getattr, attribute.split("."), importlib.import_module(module))  # type: ignore[assignment]
    except Exception as error:
        raise InvalidInput(
            "agent", f"{shown(reference)} cannot be loaded: {type(error).__name__}: {error}"
        ) from None
    if not callable(agent) or inspect.isclass(agent):
        raise InvalidInput(
            "agent", f"{shown(reference)} cannot be woken. Name an async function that takes a Wake."
        )
    return agent


def _sessions(invocation: Invocation, flags: dict[str, Any], *, agentless: bool) -> tuple[SessionStore, str]:
    kind, folder = _one_of(flags, "transcripts", "jcode_home")
    if kind == "jcode_home":
        from ..sessions.jcode import JcodeSessions

        if agentless:
            raise click.UsageError(
                "--jcode-home records no wakes, so it needs an agent, such as --exec or --acp."
            )
        return JcodeSessions(folder), f"Sessions are jcode's, in {folder}."
    from ..sessions.transcripts import Transcripts

    folder = folder or _beside_store(invocation, "transcripts")
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if kind and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InvalidInput("transcripts", f"{nearest} is not a folder that you can write to. Name another.")
    kept = {name: flags[name] for name in ("history_runs", "history_age") if flags[name] is not None}
    where = (
        "No agent is given (see --exec), so wakes are written to transcripts"
        if agentless
        else "Transcripts are"
    )
    return Transcripts(folder, **kept), f"{where} in {folder}"


def _monitor(given: str) -> tuple[str, Monitor]:
    from ..process.children import run_monitor

    name, equals, line = given.partition("=")
    if not equals:
        raise InvalidInput("monitor", f"{shown(given)} has no name. Write it like prs='gh pr list'.")
    return label("monitor", name) or "", partial(run_monitor, _program(line, "monitor"))


def _receiver(flags: dict[str, Any], secrets: dict[str, str]) -> Receiver | None:
    kind, value = _one_of(flags, "notify_exec", "notify_url")
    if kind is None:
        return None
    from ..receivers import CommandReceiver, Webhook

    if kind == "notify_exec":
        return CommandReceiver(_program(value, "notify_exec"))
    return Webhook(value, secret=_secret(secrets, "WAKEFUL_WEBHOOK_SECRET", "--notify-url"))
