"""The command with which an agent in another process gets the `schedule` tool."""

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, TypedDict

from attrs import frozen

from ....actors.context import current_run
from ....kernel import codec
from ....kernel.errors import InvalidInput, shown
from ....kernel.model.options import OPTIONS, Setter
from ....kernel.model.parsing import fields_of
from ....kernel.model.schedule import Shape
from ....kernel.model.terms import Terms, read_defaults
from ....kernel.model.wake import Wake
from ...process.fence import StrPath, is_database

_MAIN = ("-P", "-c", "from wakeful.adapters.cli import main; main()")


class MountOptions(TypedDict):
    defaults: Mapping[str, Any]


@frozen
class McpServer:
    """`env` may hold a database's password, so keep it off command lines."""

    command: str
    args: Sequence[str]
    env: Mapping[str, str]
    name: str = "wakeful"


def store_location(store: StrPath | None) -> str | None:
    """As another process can open it, whatever its working folder."""
    if store is None or (given := os.fspath(store)) == ":memory:":
        return None
    return given if is_database(given) else os.path.abspath(os.path.expanduser(given))


def _run_store_file() -> str | None:
    """The store of the run in progress, if it is a file. A database's name lacks its password."""
    run = current_run()
    return run.store_name if run is not None and os.path.isabs(run.store_name) else None


def check_mountable() -> None:
    if find_spec("mcp") is None:
        raise InvalidInput("tool", 'it needs the mcp extra: pip install ".[mcp]"')


def tool_flags(tool: bool | MountOptions | None) -> list[str]:
    """What `wakeful mcp` is told of an agent's `tool` keyword."""
    if isinstance(tool, bool | None):
        return []
    if not isinstance(tool, Mapping) or tool.keys() != {"defaults"}:
        raise InvalidInput(
            "tool", f'{shown(tool)} is not allowed. Use True, False or {{"defaults": {{...}}}}.'
        )
    defaults = read_defaults(tool["defaults"])
    for name in defaults:
        if OPTIONS[name].setter is Setter.HOST or name in ("agent", "model"):
            raise InvalidInput(
                "tool", f"what a run schedules has that run's {name}. Set it on the run's schedule."
            )
    plain = fields_of(Terms(defaults=defaults).sample())
    return [
        f"--default={name}={plain[name] if isinstance(plain[name], str) else codec.dumps(plain[name])}"
        for name in defaults
    ]


def mcp_server(wake: Wake, store: str | None, flags: Sequence[str]) -> McpServer | None:
    """None for a scout, which cannot write the store, and where there is no store to reach or no `mcp` package."""
    store = store or _run_store_file()
    if store is None or wake.shape is Shape.SCOUT or find_spec("mcp") is None:
        return None
    arguments = (*_MAIN, "mcp", f"--session={wake.session}", f"--tz={wake.tz}", *flags)
    return McpServer(sys.executable, arguments, {"WAKEFUL_KEY": wake.key, "WAKEFUL_STORE": store})
