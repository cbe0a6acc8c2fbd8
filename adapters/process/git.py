"""Git, called so that it runs nothing else.

A run can write a repository's hooks and settings, and these calls are not fenced. So hooks, the file system monitor,
filters and every transport are turned off, submodules are not entered, and a worktree's `.git` file is not trusted.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import anyio
from attrs import evolve, field, frozen

from ...kernel.errors import WakefulError

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "core.logAllRefUpdates": "true",
    "log.showSignature": "false",
    "submodule.recurse": "false",
    "worktree.useRelativePaths": "false",
}
_OLDEST = (2, 31)  # the first that takes settings from the environment
_USERS_OWN = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class GitFailed(WakefulError):
    """With what git said."""


@frozen
class Git:
    folder: Path
    git_dir: Path | None = None  # found from `folder` unless it is given
    settings: Mapping[str, str] = field(factory=_SETTINGS.copy)

    async def __call__(self, *arguments: str | Path) -> str:
        """Its output, less the last newline."""
        command = ["git", "-C", self.folder, "--no-pager", *arguments]
        try:
            done = await anyio.run_process(
                command,
                stdin=subprocess.DEVNULL,
                env=self._environment(),
                check=False,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise GitFailed("git was not found. Install it, or put it on the scheduler's PATH") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()[-600:].removeprefix("fatal: ")
            raise GitFailed(said or f"git {arguments[0]} exited with status {done.returncode}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    async def guarded(self) -> Self:
        """Also turns off the filters and hooks that settings name. Use it for all that reads or writes files."""
        version = await self("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
            raise GitFailed(f"{version} is too old. Install {_OLDEST[0]}.{_OLDEST[1]} or later")
        off = dict(self.settings)
        for key in (await self("config", "--list", "--name-only", "-z")).split("\0"):
            named = key.rpartition(".")[0]
            if named.startswith("filter."):
                off |= {f"{named}.{part}": "" for part in ("clean", "smudge", "process", "required")}
            elif named.startswith("hook."):
                off[f"{named}.enabled"] = "false"
        return evolve(self, settings=off)

    def _environment(self) -> dict[str, str]:
        env = {
            name: value
            for name, value in os.environ.items()
            if name in _USERS_OWN or not name.startswith("GIT_")  # those would lead to another repository
        }
        env |= {"GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
        if self.git_dir is not None:
            env |= {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.folder)}
        for number, (key, value) in enumerate(self.settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env | {"GIT_CONFIG_COUNT": str(len(self.settings))}
