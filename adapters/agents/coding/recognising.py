"""Telling when a command is one of the coding agents, so that it is run as one with the user's own flags."""

import os
from collections.abc import Sequence
from typing import Any

from . import CODING_AGENTS, CodingAgent

# Programs that start the one that is named after them.
_LAUNCHERS = ("bunx", "caffeinate", "env", "ionice", "nice", "nohup", "npx", "pnpx", "stdbuf", "timeout")


def instead_of_command(command: Sequence[str], **options: Any) -> CodingAgent | None:
    """`options` are those of `CodingAgent`."""
    for agent in CODING_AGENTS.values():
        end = agent.end_of_name(command)
        if end == 1 or (end and os.path.basename(command[0]) in _LAUNCHERS):
            first = "".join(command[end : end + 1])
            if first in agent.subcommands or not first.isalpha():
                return agent(command, **options)
    return None


def instead_of_acp(command: Sequence[str], **options: Any) -> CodingAgent | None:
    """The protocol tells of cost late or never, so the program is run in its own way instead."""
    agent = instead_of_command(command, **options)
    if agent is not None:
        agent.was_acp = True
    return agent
