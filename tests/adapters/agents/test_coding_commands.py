"""What is decided about a coding agent without running it. tests/coding runs the real programs."""

import json
from pathlib import Path

import pytest

from wakeful import InvalidInput
from wakeful.adapters.agents.coding import CODING_AGENTS
from wakeful.adapters.agents.coding.flags import Flags
from wakeful.adapters.agents.coding.reading_commands import only_reads
from wakeful.adapters.agents.command import CommandAgent


@pytest.mark.parametrize(
    "command",
    [
        "git log --since='1 day ago' --oneline",
        'git --no-pager show HEAD~2 --format="%h %s | (%an)" 2>&1 | head -50',
        "date +%F && git -C /srv/app branch -a && git log --format=%an | sort | uniq -c | sed -n 1,5p",
        "cd src && git diff HEAD^..HEAD -- . ; git status",
        "grep -rn 'a|b$' . 2>/dev/null || echo none",
    ],
)
def test_commands_that_only_read(command):
    assert only_reads(command)


@pytest.mark.parametrize(
    "command",
    [
        "touch made",
        "git push",
        "git branch -D main",
        "git -C . push",
        "sort -o made",
        "uniq README made",
        "sed -n 1p -i README",
        "sed -n '1p ;w made'",
        "date -s 2031-01-01",
        "git log > made",
        "git log && git log >made",
        "git log --output=made",
        "git log '--out'put made",
        "git grep -iOtouch x",
        "git -c core.pager=touch log",
        "GIT_PAGER=touch git log",
        "git log $(touch made)",
        'git log "`touch made`"',
        "git log\ntouch made",
        "git log & touch made",
        "git log | sh",
        "git log --{out,}put=made",
        "echo '; ' ; touch made",
        "echo \\'; touch made; echo \\'",
        "echo 'unclosed",
    ],
)
def test_commands_that_may_do_more(command):
    assert not only_reads(command)


def test_a_users_flags_are_kept_as_written_and_told_from_a_prompt():
    given = [
        "-p",
        "Be brief",
        "--model=opus",
        "--tools",
        "Read",
        "Bash",
        "--effort",
        "low",
        "--",
        "-and kind",
    ]
    flags = Flags(given, switches=["-p"], lists=["--tools"])
    assert (flags.words, flags.take("-p", "--model")) == (["Be brief", "-and kind"], ["opus"])
    assert flags.rest() == ["--tools", "Read", "Bash", "--effort", "low"]


@pytest.mark.parametrize(
    ("line", "program", "flags"),
    [
        ("claude -p --output-format json", "claude", "-p --output-format json"),
        ("/opt/bin/claude", "claude", ""),
        ("npx -y @anthropic-ai/claude-code@2.1.358 -p", "claude", "-p"),
        ("timeout 600 codex exec --json -", "codex", "exec --json -"),
        ("env GEMINI_MODEL=x gemini -o json", "gemini", "-o json"),
        ("opencode run --format json", "opencode", "run --format json"),
        ("claude doctor", None, None),
        ("echo claude", None, None),
        ("./claude-wrapper -p", None, None),
    ],
)
def test_a_command_that_is_a_coding_agent_is_run_as_one(line, program, flags):
    agent = CommandAgent(line.split()).coding
    assert (agent and agent.program, agent and " ".join(agent.flags)) == (program, flags)


def test_allow_is_refused_for_a_command_that_cannot_be_held_to_it():
    with pytest.raises(InvalidInput, match="allow: 'echo' is none of claude"):
        CommandAgent(["echo"], allow=["read"])


def test_the_versions_that_errors_name_are_the_ones_that_are_tested():
    tested = json.loads((Path(__file__).parents[2] / "coding/package.json").read_text())["dependencies"]
    assert {agent.package: agent.version for agent in CODING_AGENTS.values()}.items() <= tested.items()
