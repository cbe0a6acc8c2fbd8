"""A schedule's agent and workplace on the command line: the default folder, and what is refused or warned of."""

import os
import subprocess
from collections.abc import Collection, Sequence
from typing import Any

from ...kernel.errors import InvalidInput, shown, suggestion
from ...kernel.model.options import HOST_ONLY
from ...kernel.model.schedule import Schedule, Shape
from ...kernel.model.snapshots import Node
from ...kernel.model.workplace import ALL

_READING = ("read", "search", "think")


def coding_agents() -> Collection[str]:
    from ..agents.coding import CODING_AGENTS

    return CODING_AGENTS.keys()


def with_present_folder(fields: dict[str, Any], base: Schedule | None) -> dict[str, Any]:
    """A coding agent or a worktree needs a folder, and the one that `serve` happens to start in means nothing."""
    if "cwd" in fields or (base and base.cwd):
        return fields
    if fields.get("worktree") or (fields.get("agent") and fields["agent"].strip() in coding_agents()):
        return fields | {"cwd": os.getcwd()}
    return fields


def refuse_inside_a_run(fields: dict[str, Any]) -> None:
    for name in HOST_ONLY:
        if name in fields:
            raise InvalidInput(
                name, "only the host can set it, and what a run creates takes the run's own. Leave it out."
            )


def check_folder(schedule: Schedule) -> None:
    """Refuses now what would otherwise fail in the middle of the night."""
    if (cwd := schedule.cwd) is None:
        return
    if not os.path.isdir(cwd):
        problem = "is not a folder" if os.path.exists(cwd) else "does not exist"
        raise InvalidInput("cwd", f"{cwd} {problem}. Give --cwd the folder that the agent is to work in.")
    if schedule.worktree:
        head = subprocess.run(["git", "-C", cwd, "rev-parse", "HEAD"], capture_output=True, check=False)
        if head.returncode:
            raise InvalidInput(
                "worktree",
                f"{cwd} is not in a git repository that has a commit. Give a --cwd that is, or use --no-worktree.",
            )


def place(schedule: Schedule) -> str | None:
    return f"a fresh git worktree of {schedule.cwd}" if schedule.worktree else schedule.cwd


def permissions(schedule: Schedule) -> str | None:
    """What a run may do, where the schedule tells."""
    if (allow := schedule.allow) is None:
        if schedule.agent is None or schedule.agent not in coding_agents():
            return None
        return "read only, unless `serve` allows this agent more. To let it do more: --allow edit,execute"
    more = ", ".join(kind for kind in allow if kind not in _READING)
    text = "use every tool" if ALL in allow else f"read, {more}" if more else "read only"
    return text + (", behind a read-only fence" if schedule.shape is Shape.SCOUT else "")


def unhosted(agent: str | None, nodes: Sequence[Node]) -> str | None:
    """A warning that its runs would wait for an agent that nothing hosts."""
    hosted = sorted({name for node in nodes for name in node.agents})
    if agent is None or agent in hosted:
        return None
    if agent in coding_agents():
        if not nodes:
            return None
        fix = f" Install {agent} where `wakeful serve` finds it on PATH, and start that again."
    else:
        known = list(dict.fromkeys([*hosted, *coding_agents()]))
        fix = f"{suggestion(agent.lower(), known)} Use one of {', '.join(known)}, or declare it in a routines file."
    return f"Warning: no running scheduler hosts an agent named {shown(agent)}, so its runs will wait.{fix}"
