"""What Claude Code may do.

Its settings files gather rules that permit tools, and no flag takes those back. So it is given a hook that asks here
before each tool, which comes before them all. Where the hook has no objection, its own checks still apply.
"""

import os
from collections.abc import Iterator

from .flags import Flags
from .news import Denied, News, Send
from .reading_commands import only_reads
from .turn import Event, Job

_USERS_OWN = (
    "--allowedTools", "--allowed-tools", "--permission-mode", "--dangerously-skip-permissions", "--settings",
    "--permission-prompt-tool",
)  # fmt: skip
_KINDS = {
    **dict.fromkeys(("Edit", "MultiEdit", "NotebookEdit", "Write"), "edit"),
    **dict.fromkeys(("Bash", "EnterWorktree", "Monitor", "PowerShell", "REPL"), "execute"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "fetch"),
}


def set_up(job: Job, flags: Flags) -> tuple[list[str], list[Event]]:
    """Arguments, and the messages that go before the prompt."""
    if job.allow is None and flags.has(*_USERS_OWN):
        return [], []
    hook = {"subtype": "initialize", "hooks": {"PreToolUse": [{"hookCallbackIds": ["allow"]}]}}
    mode = "acceptEdits" if job.may("edit") else "dontAsk"
    return [f"--permission-mode={mode}"], [{"type": "control_request", "request_id": "hook", "request": hook}]


def answer(job: Job, event: Event) -> Iterator[News]:
    asked = event["request"].get("input", {})
    tool, arguments = asked.get("tool_name", ""), asked.get("tool_input", {})
    kind, verdict = _kind(job, tool, arguments), {}
    if kind is not None and not job.may(kind):
        yield Denied(tool, _detail(arguments), kind)
        verdict = _verdict(
            "deny", f"This scheduled run may not {kind}. Go on without it, and say so in your reply."
        )
    elif kind not in (None, "edit") or job.may("execute"):  # a shell can do all that the others can
        verdict = _verdict("allow", "The schedule allows it.")
    response = {"subtype": "success", "request_id": event["request_id"], "response": verdict}
    yield Send({"type": "control_response", "response": response})


def denials(result: Event) -> Iterator[Denied]:
    for each in result.get("permission_denials", ()):
        yield Denied(each["tool_name"], _detail(each["tool_input"]))


def _kind(job: Job, tool: str, arguments: Event) -> str | None:
    """What a use of a tool needs to be allowed."""
    if tool.startswith("mcp__"):
        return None if job.tool and tool.startswith(f"mcp__{job.tool.name}__") else "other"
    if tool == "Bash" and only_reads(arguments["command"]):
        return None
    if (kind := _KINDS.get(tool)) == "edit" and job.may(kind):
        path = os.path.realpath(os.path.join(job.cwd, os.path.expanduser(_detail(arguments))))
        return kind if os.path.commonpath([path, job.cwd]) == job.cwd else "execute"
    return kind


def _detail(arguments: Event) -> str:
    names = ("command", "file_path", "notebook_path", "url", "query")
    return next((str(arguments[name]) for name in names if name in arguments), "")


def _verdict(decision: str, reason: str) -> Event:
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    }
    return {"hookSpecificOutput": output}
