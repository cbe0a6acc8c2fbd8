"""The shell commands that an agent may run without `execute`, because they only read."""

import re
import shlex

GIT_READS = (
    "blame",
    "diff",
    "grep",
    "log",
    "ls-files",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "status",
)
PROGRAMS = ("cat", "cd", "cut", "echo", "grep", "head", "ls", "pwd", "tail", "wc")
# Flags of those git commands that write a file or start a program. Git takes any clear abbreviation of a long flag.
GIT_WRITES = re.compile(r"--(ou|op|ext|textc)|-[a-zA-Z]*O")

_HARMLESS_REDIRECTS = re.compile(r"\s2>(&1|\s*/dev/null)(?=$|[\s|;&])")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\!]*\"""")
_PLAIN = re.compile(r"[\w \t.,:=+@%^~/|&;-]*")  # outside quotes: no expansion, redirection or subshell


def only_reads(command: str) -> bool:
    """Whether each command of a pipeline or a list is one of the above. In doubt it is not."""
    command = _HARMLESS_REDIRECTS.sub("", command)
    bare = _QUOTED.sub("_", command)
    if not _PLAIN.fullmatch(bare) or "&" in bare.replace("&&", ""):
        return False
    parts = re.findall(f"(?:{_QUOTED.pattern}|[^|&;])+", command)
    return all(_reads(shlex.split(part)) for part in parts)


def _reads(words: list[str]) -> bool:
    if words[:1] != ["git"]:
        return not words or words[0] in PROGRAMS
    arguments = [word for word in words[1:] if word != "--no-pager"]
    return bool(arguments) and arguments[0] in GIT_READS and not any(map(GIT_WRITES.match, arguments))
