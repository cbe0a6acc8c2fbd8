"""The shell commands that an agent may run without `execute`, because they only read."""

import re
import shlex

GIT_READS = (
    "blame", "describe", "diff", "diff-tree", "for-each-ref", "grep", "log", "ls-files", "ls-tree", "merge-base",
    "rev-list", "rev-parse", "shortlog", "show", "show-ref", "status",
)  # fmt: skip
# These are harmless with any arguments.
PROGRAMS = (
    "basename",
    "cat",
    "cd",
    "cut",
    "dirname",
    "echo",
    "grep",
    "head",
    "ls",
    "nl",
    "pwd",
    "tail",
    "tr",
    "wc",
)
# Flags of those git commands that write a file or start a program. Git takes any clear abbreviation of a long flag.
GIT_WRITES = re.compile(r"--(ou|op|ext|textc)|-[a-zA-Z]*O")

# And these only in such forms.
_READING_FORMS = re.compile(
    r"git branch( (-[arv]+|--all|--list|--show-current))*|date( -u| -I\w*)*( '?\+.*)?|sort( -[fhnru]+)*|uniq( -[cdu])*"
    r"|sed -n \d+(,\d+)?p( [^ -][^ ]*)*"
)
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
    words = [word for word in words if word != "--no-pager"]
    if words[:2] == ["git", "-C"]:
        del words[1:3]
    if not words or words[0] in PROGRAMS or _READING_FORMS.fullmatch(shlex.join(words)):
        return True
    return words[:2] in (["git", name] for name in GIT_READS) and not any(map(GIT_WRITES.match, words))
