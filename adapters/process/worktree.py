"""One git worktree: making it, moving it, telling whether it has changed, and removing it.

Git's own `worktree move` and `remove` refuse some worktrees, and go by a `.git` file that a run may have changed.
"""

import os
import re
from pathlib import Path
from typing import Self

import anyio.to_thread
from attrs import frozen

from ..files.disk import replacing
from .checkouts import checkout_around
from .git import Git, GitFailed
from .keeper import remove_tree

_MAKES_NO_COMMIT = ("checkout:", "reset:")  # in the reflog
_IGNORED = "!! "  # in the status
# What tools make again from the same commit: caches, installed packages and builds. Any other ignored file may be
# what the run was for.
_MADE_AGAIN = re.compile(
    r"""(?:^|/) (?: [^/]*cache(?:__)? | node_modules | vendor | \.?venv | \.tox | \.nox | [^/]*\.egg-info
        | build | dist | target | obj | \.gradle | \.next | \.nuxt | \.turbo | \.terraform | \.opencode
        | \.hypothesis | \.?coverage | htmlcov | \.DS_Store | [^/]*\.(?:pyc|o|class|tsbuildinfo) ) (?:/|$)""",
    re.VERBOSE,
)


@frozen
class Repository:
    checkout: Path  # the top of the user's
    git_dir: Path  # the one that all its worktrees share
    subfolder: str  # of the checkout: the one that it was found from

    @classmethod
    async def around(cls, folder: Path) -> Self:
        git = Git(folder)
        if checkout_around(folder) is None:
            raise GitFailed("it is not in a git repository. Name a folder that is, or turn worktree off")
        checkout = await git("rev-parse", "--show-toplevel")
        git_dir = folder / await git("rev-parse", "--git-common-dir")
        return cls(Path(checkout), git_dir.resolve(), await git("rev-parse", "--show-prefix"))

    async def head(self) -> str:
        try:
            return await Git(self.checkout)("rev-parse", "--verify", "HEAD^{commit}")
        except GitFailed:
            raise GitFailed("it has no commit yet. Make one") from None


@frozen
class Worktree:
    """It is at `path` except while a run works in it. Its HEAD is detached, so it adds no branch."""

    repository: Repository
    path: Path

    @property
    def git_dir(self) -> Path:
        return self.repository.git_dir / "worktrees" / self.path.name

    @property
    def is_whole(self) -> bool:
        return self.path.is_dir() and self._base.is_file()

    @property
    def is_unused(self) -> bool:
        """Whether one can be made under this name."""
        return not (os.path.lexists(self.path) or os.path.lexists(self.git_dir))

    @property
    def _base(self) -> Path:
        """Holds the commit that it was made from."""
        return self.git_dir / "wakeful-base"

    async def make(self) -> None:
        commit = await self.repository.head()
        outer = await Git(self.repository.checkout).guarded()
        await outer("worktree", "add", "--detach", "--no-checkout", self.path, commit)
        git = await self._git()  # settings may differ from one worktree to the next
        await git("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
        await anyio.to_thread.run_sync(_write, self._base, commit)

    def move_to(self, place: Path) -> None:
        self.path.rename(place)
        self._register(place)

    def move_back_from(self, place: Path) -> None:
        """Safe to repeat."""
        if os.path.lexists(place):
            place.rename(self.path)
        self._register(self.path)

    def _register(self, place: Path) -> None:
        if self.git_dir.is_dir():
            _write(self.git_dir / "gitdir", f"{place}/.git\n")

    async def changes(self) -> list[str]:
        """In words, such as `2 changed files`."""
        git = await self._git()
        status = await git(
            *("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty"),
            *("--untracked-files=all", "--ignored=matching"),
        )
        entries = [entry for entry in status.split("\0") if entry]
        files = sum(not entry.startswith(_IGNORED) for entry in entries)
        ignored = [entry.removeprefix(_IGNORED) for entry in entries if entry.startswith(_IGNORED)]
        work = [path for path in ignored if not _MADE_AGAIN.search(path)]
        found = {
            f"{files:,} changed file{'s' if files > 1 else ''}": files > 0,
            f"files that git ignores ({', '.join(work[:3])})": bool(work),
            "new commits": await self._has_commits(git),
            "files in a submodule": await self._has_filled_submodule(git),
        }
        return [change for change, is_there in found.items() if is_there]

    async def _has_commits(self, git: Git) -> bool:
        """Even ones that HEAD has since left."""
        moves = (await git("log", "--walk-reflogs", "--format=%gs", "HEAD", "--")).split("\n")
        if any(move and not move.startswith(_MAKES_NO_COMMIT) for move in moves):
            return True
        base = await anyio.Path(self._base).read_text()
        known = ("--branches", "--remotes", "--tags", "--end-of-options", base)
        return bool(await git("rev-list", "-1", "HEAD", "--not", *known, "--"))

    async def _has_filled_submodule(self, git: Git) -> bool:
        """Each starts as an empty folder. To look inside, git would have to use the settings that are there."""
        entries = (await git("ls-files", "--stage", "-z")).split("\0")
        folders = [self.path / entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]
        return any(folder.is_dir() and os.listdir(folder) for folder in folders)

    def remove(self) -> None:
        remove_tree(self.git_dir)
        remove_tree(self.path)

    async def _git(self) -> Git:
        return await Git(self.path, self.git_dir).guarded()


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(os.fsencode(text))
