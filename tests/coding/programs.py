"""How each program is pointed at the mock and kept quiet, and what the shared tests must know of it."""

import json
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

INSTALLED = Path(__file__).parents[2] / ".agents/node_modules/.bin"


@dataclass
class Program:
    conversations: str  # a pattern for the files in the home folder that hold them
    released_exec: str  # how one would have run it with --exec
    acp: str | None  # and with --acp
    lag: int = 0  # calls that its figures may come late by
    permissive: dict[str, str] = field(default_factory=dict)  # settings of a user who lets it do anything


def settings(url):
    """Files in the home folder."""
    return {
        ".codex/config.toml": f"""
model_provider = "mock"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_OPENAI_KEY"
wire_api = "responses"
""",
        ".gemini/settings.json": json.dumps(
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
                "telemetry": {"enabled": False},
                "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            }
        ),
        ".config/opencode/opencode.json": json.dumps(
            {
                "autoupdate": False,
                "share": "disabled",
                "model": "anthropic/claude-sonnet-4-5",
                "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}},
            }
        ),
    }


def environment(url, home):
    folders = (INSTALLED, Path(sys.executable).parent, Path(shutil.which("node")).parent, "/usr/bin", "/bin")
    quiet = (
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY",
        "DISABLE_ERROR_REPORTING", "OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH",
        "OPENCODE_DISABLE_LSP_DOWNLOAD", "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    )  # fmt: skip
    return dict.fromkeys(quiet, "1") | {
        "HOME": str(home),
        "PATH": ":".join(map(str, folders)),
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "TERM": "dumb",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "sk-ant-not-a-key",
        "MOCK_OPENAI_KEY": "sk-not-a-key",
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "not-a-key",
        "AWS_EC2_METADATA_DISABLED": "true",
        "METADATA_SERVER_DETECTION": "none",
    }


PROGRAMS = {
    "claude": Program(
        ".claude/projects/*/*.jsonl",
        "claude -p --output-format json",
        "claude-agent-acp",
        permissive={".claude/settings.json": '{"permissions": {"allow": ["Bash", "Edit", "Write"]}}'},
    ),
    "codex": Program(
        ".codex/sessions/**/*.jsonl",
        "codex exec --json -",
        None,
        lag=1,
        permissive={".codex/rules/default.rules": 'prefix_rule(pattern=["git"], decision="allow")\n'},
    ),
    "gemini": Program(
        ".gemini/tmp/*/chats/*.json*",
        "gemini -o stream-json",
        "gemini --acp",
        lag=1,
        permissive={
            ".gemini/policies/all.toml": '[[rule]]\ntoolName = "*"\ndecision = "allow"\n'
            "priority = 999\nallowRedirection = true\n"
        },
    ),
    "opencode": Program(
        ".local/share/opencode/*.db*",
        "opencode run --format json",
        "opencode acp",
        permissive={
            ".config/opencode/config.json": '{"permission": "allow", "agent": {"build": {"permission": "allow"}}}'
        },
    ),
}
