"""Agents that are described and not built in code: by `serve`'s flags, or by a table of a routines file.

Both become an `AgentDescription`, which is checked without running any of it, and then `build` makes it.
"""

import importlib
import inspect
import os
import shutil
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import field, frozen

from ...kernel.checks import label, text
from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.lane import Lane
from ...kernel.model.parsing import parse_number, split_command
from ...kernel.model.wake import Agent, Wake
from ...kernel.model.workplace import MAX_PATH, allowed, model_name
from ..agents.pricing import Price, Prices
from ..process.posix import require_processes

if TYPE_CHECKING:
    from ..agents.coding import CodingAgent

KINDS = ("program", "exec", "acp", "url", "python")
PROCESSES = ("program", "exec", "acp")  # the kinds that start a child process
JSON_LINES = ("reply_field", "cost_field", "tokens_field", "cumulative")

Spelling = Callable[[str], str]  # how its source writes a key


@frozen
class AgentDescription:
    kind: str
    target: Any  # the program's name, the command, the URL or MODULE:ATTRIBUTE
    details: Mapping[str, Any]  # keywords of the agent's class, and `args`
    folder: str  # where a Python module is looked for
    lane: Mapping[str, Any] = field(factory=dict)  # keywords of `Lane`


def path_in(folder: str, value: object, name: str) -> str:
    """A path that may start with `~`, or be relative to `folder`."""
    if not isinstance(value, str) or not text(name, value, MAX_PATH).strip():
        raise InvalidInput(name, f'{shown(value)} is not a path. Write it like "~/src/app".')
    return os.path.abspath(os.path.join(folder, os.path.expanduser(value)))


def _words(value: object, name: str) -> list[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        raise InvalidInput(name, f'{shown(value)} is not a list of text. Write it like ["one", "two"].')
    return [text(name, each) for each in value]


def _one_or_more(folder: str, value: object, name: str) -> list[str]:
    return _words([value] if isinstance(value, str) else value, name)


def _paths(folder: str, value: object, name: str) -> list[str]:
    return [path_in(folder, each, name) for each in _one_or_more(folder, value, name)]


def command_in(folder: str, value: object, name: str) -> list[str]:
    """A line or a list of arguments. A program's path is made absolute, since each run may work elsewhere."""
    program, *rest = split_command(value, name) if isinstance(value, str) else _words(value, name) or [""]
    if not program:
        raise InvalidInput(name, "the command is empty. Name a program.")
    return [path_in(folder, program, name) if "/" in program else program, *rest]


def variables_in(folder: str, value: object, name: str) -> dict[str, str]:
    if not isinstance(value, dict):
        raise InvalidInput(name, 'it is not a table. Write it like { NAME = "value" }.')
    for key in (key for key, each in value.items() if not isinstance(each, str)):
        raise InvalidInput(name, f"the value of {shown(key)} is not text. Put it in quotes.")
    return value


def _flag(folder: str, value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(name, f"{shown(value)} is neither true nor false. Write it without quotes.")
    return value


def _label(folder: str, value: Any, name: str) -> str | None:
    return label(name, value)


def _prices(folder: str, value: Any, name: str) -> Prices:
    try:
        return {model: Price(**price) for model, price in value.items()}
    except (AttributeError, TypeError):
        raise InvalidInput(
            name, 'write dollars for a million tokens, like { "my-model" = { input = 3, output = 15 } }.'
        ) from None


def lane_setting(name: str, value: Any) -> Any:
    """A lane's `limit` or `rate`, checked by the lane's own rules."""
    value = parse_number(value, name) if name == "limit" else value
    Lane(no_agent, **{name: value})
    return value


class _Detail(NamedTuple):
    read: Callable[[str, Any, str], Any]  # given the folder, the value and its key
    kinds: tuple[str, ...]


DETAILS = {
    "allow": _Detail(lambda folder, value, name: allowed(value), PROCESSES),
    "model": _Detail(lambda folder, value, name: model_name(value), ("program", "exec")),
    "cwd": _Detail(path_in, PROCESSES),
    "env": _Detail(variables_in, PROCESSES),
    "args": _Detail(lambda folder, value, name: _words(value, name), ("program",)),
    "prices": _Detail(_prices, ("program", "acp")),
    "tool": _Detail(_flag, ("program", "acp")),
    "writable": _Detail(_paths, PROCESSES),
    "readable": _Detail(_paths, PROCESSES),
    "keep_env": _Detail(_one_or_more, PROCESSES),
    "output": _Detail(_label, ("exec",)),
    "reply_field": _Detail(_label, ("exec",)),
    "cost_field": _Detail(_label, ("exec",)),
    "tokens_field": _Detail(_label, ("exec",)),
    "cumulative": _Detail(_flag, ("exec",)),
    "idempotent": _Detail(_flag, ("url",)),
    "limit": _Detail(lambda folder, value, name: lane_setting(name, value), KINDS),
    "rate": _Detail(lambda folder, value, name: lane_setting(name, value), KINDS),
    "free": _Detail(_flag, ("exec", "url", "python")),  # the others call a model, whose cost must count
}
_OF_LANE = ("limit", "rate", "free")


def describe(table: Mapping[str, Any], folder: str, spell: Spelling = str) -> AgentDescription:
    """Checks one of `KINDS` and its `DETAILS`. Paths are relative to `folder`."""
    given = canonical_keys(table, (*KINDS, *DETAILS))
    kind = kind_of(given, KINDS, "what to run", 'program = "claude"')
    value = given.pop(kind)
    target = command_in(folder, value, kind) if kind in ("exec", "acp") else text(kind, value).strip()
    if kind == "program" and target not in (known := coding_agents()):
        hint = suggestion(value.lower(), known) or " For any other command, use exec."
        raise InvalidInput(kind, f"{shown(value)} is not one of {', '.join(known)}.{hint}")
    check_details(kind, given, spell)
    details = {name: DETAILS[name].read(folder, value, name) for name, value in given.items()}
    lane = {name: details.pop(name) for name in _OF_LANE if name in details}
    return AgentDescription(kind, target, details, folder, lane)


class _NoAgent:
    """The wake goes into its session's transcript, and that is all."""

    stands_in = True

    async def __call__(self, wake: Wake) -> None:
        await wake.spend(usd=0)


no_agent = _NoAgent()


def kind_of(table: Mapping[str, Any], kinds: Sequence[str], what: str, example: str) -> str:
    """The one key of `kinds` that the table has."""
    given = [kind for kind in kinds if kind in table]
    if len(given) != 1:
        problem = f"{' and '.join(given)} are given together" if given else f"it does not say {what}"
        raise InvalidInput(kinds[0], f"{problem}. Give one of {', '.join(kinds)}, such as {example}.")
    return given[0]


def check_details(kind: str | None, details: Mapping[str, Any], spell: Spelling) -> None:
    for name in details:
        if kind not in (kinds := DETAILS[name].kinds):
            raise InvalidInput(name, f"{spell(name)} goes with {' or '.join(map(spell, kinds))}.")


def canonical_keys(table: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.strip().lower().replace("-", "_")) not in known:
            hint = suggestion(name, known) or f" The fields are: {', '.join(known)}."
            raise InvalidInput(shown(key).strip("'"), f"there is no such field.{hint}")
        if name in given:
            raise InvalidInput(name, f"it is given twice, once as {shown(key)}. Keep one.")
        given[name] = value
    return given


@frozen
class Surroundings:
    """What the host gives every agent that it builds."""

    store: str
    state: Path  # the folder in which conversations are remembered
    secret: Callable[[], str]  # that signs the requests to a URL
    scouts: Mapping[str, list[str]]  # `writable`, `readable` and `keep_env`, besides an agent's own


def build(agent: AgentDescription, host: Surroundings) -> Lane:
    """It checks that a program can be found, and does not run it."""
    return Lane(_agent(agent, host), **agent.lane)


def _agent(agent: AgentDescription, host: Surroundings) -> Agent:
    details = dict(agent.details)
    if agent.kind == "python":
        return _imported(agent.target, agent.folder)
    if agent.kind == "url":
        from ..agents.http import HttpAgent

        return HttpAgent(agent.target, secret=host.secret(), **details)
    details |= {name: [*details.get(name, ()), *more] for name, more in host.scouts.items()}
    details |= {"store": host.store, "state": host.state}
    if "cwd" in details and not os.path.isdir(details["cwd"]):
        raise InvalidInput("cwd", f"{details['cwd']} is not a folder. Name the one that the agent works in.")
    path = details.get("env", {}).get("PATH")
    if agent.kind == "program":
        if shutil.which(agent.target, path=path) is None:
            raise InvalidInput("program", not_installed(agent.target))
        command = [agent.target, *details.pop("args", ())]
        return coding_agents()[agent.target](command, **details)
    command = installed(agent.target, agent.kind, path)
    if agent.kind == "acp":
        from ..agents.acp import AcpAgent

        return AcpAgent(command, **details)
    from ..agents.command import CommandAgent

    if details.keys() & JSON_LINES:
        details.setdefault("output", "jsonl")
    return CommandAgent(command, **details)


def coding_agents() -> Mapping[str, type["CodingAgent"]]:
    """By program. They are imported only when they are needed, which most commands never do."""
    from ..agents.coding import CODING_AGENTS

    return CODING_AGENTS


def not_installed(program: str) -> str:
    return (
        f"{program} is not on this process's PATH. Add its folder to PATH, or install it: "
        f"npm install -g {coding_agents()[program].package}"
    )


def installed(command: list[str], name: str, path: str | None = None) -> list[str]:
    require_processes()
    if shutil.which(command[0], path=path) is None:
        raise InvalidInput(name, f"{shown(command[0])} is not a program that can be run. Check it and PATH.")
    return command


def signing_secret(secrets: Mapping[str, str], name: str, signer: str) -> str:
    if not secrets[name]:
        raise InvalidInput(
            name,
            f"{signer} signs its requests with it, and it is not set. "
            f"Make one, and give it to the receiver too: export {name}=whsec_$(openssl rand -base64 24)",
        )
    return secrets[name]


def _imported(reference: str, folder: str) -> Agent:
    module, _, attribute = reference.partition(":")
    if not module or not attribute or module.endswith(".py"):
        raise InvalidInput(
            "python", f"{shown(reference)} is not MODULE:ATTRIBUTE. For bot.py, write bot:agent."
        )
    sys.path.insert(0, folder)
    try:
        agent: Agent = reduce(getattr, attribute.split("."), importlib.import_module(module))  # type: ignore[assignment]
    except Exception as error:
        raise InvalidInput(
            "python", f"{shown(reference)} cannot be loaded: {type(error).__name__}: {error}"
        ) from None
    if not callable(agent) or inspect.isclass(agent):
        raise InvalidInput(
            "python", f"{shown(reference)} cannot be woken. Name a function that takes a Wake."
        )
    return agent
