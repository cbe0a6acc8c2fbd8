"""Codex, through `codex exec --json`.

That stream tells of errors and the reply, but of tokens only at the end, and of sub-agents not at all. So calls and
tools are read from the files in which Codex keeps its conversations.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from ..pricing import Usage
from . import codex_setup as setup
from .agent import CodingAgent
from .codex_rollouts import Rollouts
from .flags import Flags
from .news import Called, Cause, News, Opened, Replied, Trouble, Unknown, UsedTool, cause_of
from .turn import Event, Job, Start, Turn

_SWITCHES = (
    "--json", "--experimental-json", "--ephemeral", "--skip-git-repo-check", "--oss", "--strict-config", "--trust",
    "--ignore-user-config", "--ignore-rules", "--worktree", "--cloud", "--search", "--no-daemon", "--no-alt-screen",
    "--dangerously-bypass-hook-trust", "--last", "--all", "--uncommitted", *setup.PERMITTING_SWITCHES,
)  # fmt: skip
# With --ephemeral there would be no file to read its calls from. `exec` does not take the last two.
_OURS = (
    "--json",
    "--experimental-json",
    "--skip-git-repo-check",
    "--ephemeral",
    "--no-daemon",
    "--no-alt-screen",
)
_REVIEW_TARGETS = ("--uncommitted", "--base", "--commit")
_AFTER_SUBCOMMAND = ("--last", "--all", "--title", *_REVIEW_TARGETS)

_STATUS = re.compile(r"(?:unexpected status|last status:) (\d{3})")
_CAUSES = {
    Cause.QUOTA: r"Quota exceeded|out of credits|spend (cap|limit)|upgrade to Plus: ",
    Cause.SIGN_IN: r"Missing environment variable|access token could not be refreshed|(sign|log) in again",
    Cause.LOST: r"no rollout found|ran out of room|invalid_encrypted_content|invalid_request_error",
    Cause.BUSY: r"usage limit|[Rr]ate limit|at capacity|high demand|stream disconnected|Connection failed|timed out",
}


class CodexTurn(Turn):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._rollouts = Rollouts(job)
        self._is_new = False  # the conversation
        self._said = ""
        self._error: str | None = None  # that it printed as it failed to start

    def start(self) -> Start:
        job, flags = self.job, Flags(self.job.flags, _SWITCHES)
        flags.take(*_OURS, *["-m", "--model"] * bool(job.model))
        words = [word for word in flags.words if word != "-"]
        words = words[words[:1] in (["exec"], ["e"]) :]
        subcommand = self._subcommand(flags, words)
        self._is_new = not subcommand
        settings = setup.Settings(job, flags)
        arguments = ["exec", "--json", "--skip-git-repo-check", *setup.arguments(job, flags, settings)]
        arguments += [f"--model={job.model}"] * bool(job.model)
        takes_prompt = not any(word.startswith(_REVIEW_TARGETS) for word in subcommand)
        start = Start(
            arguments=[*arguments, *subcommand, *["-"] * takes_prompt],
            env=job.tool.env if job.tool else {},
            input="\n\n".join([*words, job.prompt]),
        )
        return setup.for_scout(job, start, settings, self._rollouts.set_apart()) if job.fenced else start

    def _subcommand(self, flags: Flags, words: list[str]) -> list[str]:
        """The user's own, if there is one, which is taken out of `flags` and `words`."""
        if words[:1] not in (["resume"], ["fork"], ["review"]):
            return ["resume", self.job.conversation] if self.job.conversation else []
        own = [words.pop(0)]
        if own != ["review"] and words and not flags.has("--last"):
            own.append(words.pop(0))
        for name in filter(flags.has, _AFTER_SUBCOMMAND):
            own += [f"{name}={value}" for value in flags.take(name)] or [name]
        return own

    def by_hand(self, conversation: str) -> Sequence[str]:
        return ["resume", conversation]

    def poll(self) -> Iterator[News]:
        return self._rollouts.news()

    def read(self, event: Event) -> Iterator[News]:
        yield from self.poll()  # what led to this event is in its files by now
        match event:
            case {"type": "thread.started"}:
                self._rollouts.follow(event["thread_id"])
                yield Opened(event["thread_id"])
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                self._said = text
            case {"type": "item.started", "item": item} if not self._rollouts.has_tools:
                yield UsedTool(item["type"], item.get("command"))  # so that steps bound it even then
            case {"type": "error", "message": text} if _is_futile_retry(text):
                yield _trouble(text.partition("(")[2].removesuffix(")"))
            case {"type": "turn.failed"}:
                yield _trouble(event["error"]["message"])
            case {"type": "turn.completed"}:
                yield from self._missed(event["usage"])
                yield Replied(self._said)
            case {"type": "turn.started" | "item.started" | "item.updated" | "item.completed" | "error"}:
                pass
            case _:
                yield Unknown(event)

    def _missed(self, total: Event) -> Iterator[News]:
        """Its total leaves out sub-agents and takes in earlier turns, so it can only check a new conversation."""
        if self._is_new and (seen := self._rollouts.main_usage).tokens:
            more_in, more_out = total["input_tokens"] - seen.input, total["output_tokens"] - seen.output
            if more_in > 0:
                cached = min(max(total["cached_input_tokens"] - seen.cache_read, 0), more_in)
                yield Called(Usage(seen.model, more_in, max(more_out, 0), cached))

    def read_stderr(self, line: str) -> Iterator[News]:
        if line.startswith("Error: "):
            self._error = line.removeprefix("Error: ")
        return iter(())

    def ended(self, status: int) -> Iterator[News]:
        if status and self._error and (trouble := _trouble(self._error)).cause is not Cause.OTHER:
            yield trouble


def _is_futile_retry(text: str) -> bool:
    """It has by then tried a status several times, and would wait for a network for ever.

    Over a WebSocket it is left to go on, since it falls back to HTTP.
    """
    refused = _STATUS.search(text) and "url: ws" not in text
    return text.startswith("Reconnecting") and bool(refused or "waiting for network" in text)


def _trouble(text: str) -> Trouble:
    if status := _STATUS.search(text):
        return Trouble(cause_of(int(status[1])), text)
    cause = next((cause for cause, words in _CAUSES.items() if re.search(words, text)), Cause.OTHER)
    return Trouble(cause, text, _stated_wait(text))


def _stated_wait(text: str) -> float | None:
    """A reset is given in local time, cut to the minute, and with a date unless it is today."""
    if delay := re.search(r"try again in ([\d.]+) ?s", text):
        return float(delay[1])
    found = re.search(r"again at (?:(\w{3}) (\d+)\w\w, (\d{4}) )?(\d+):(\d\d) ([AP])M", text)
    if found is None:
        return None
    month, day, year, hour, minute, half = found.groups()
    reset = (now := datetime.now()).replace(
        hour=int(hour) % 12 + 12 * (half == "P"), minute=int(minute), second=0
    )
    if month:  # in English whatever the locale, so not by strptime
        number = "JanFebMarAprMayJunJulAugSepOctNovDec".index(month) // 3 + 1
        reset = reset.replace(year=int(year), month=number, day=int(day))
    wait = (reset + timedelta(minutes=1)).timestamp() - now.timestamp()
    return wait if wait > 0 else None


class Codex(CodingAgent):
    program = "codex"
    title = "Codex"
    package, version = "@openai/codex", "0.177.4"
    subcommands = ("exec", "e", "review")
    sign_in = "run codex login, or set CODEX_API_KEY"
    turn = CodexTurn
