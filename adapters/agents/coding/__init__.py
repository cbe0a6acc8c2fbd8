"""Coding agents that are programs: Claude Code, Codex, Gemini CLI and opencode. See docs/coding-agents.md.

    agent     what a host configures, and one run: its conversation, and what its end comes to
    turn      what a program's own file fills in: how to start it, and how to read it
    news      what such a file makes of the program's output
    running   one start of the program, from the process to the ledger and the log

Another program needs one file with a `Turn` and a `CodingAgent`, and a place in `CODING_AGENTS`. The files that are
named after a program hold only what is particular to it.
"""

from .agent import CodingAgent
from .claude import ClaudeCode
from .codex import Codex
from .gemini import Gemini
from .opencode import OpenCode

CODING_AGENTS: dict[str, type[CodingAgent]] = {
    agent.program: agent for agent in (ClaudeCode, Codex, Gemini, OpenCode)
}

__all__ = ["CODING_AGENTS", "ClaudeCode", "Codex", "CodingAgent", "Gemini", "OpenCode"]
