"""Where git keeps a checkout's history, found without running git."""

import os
from pathlib import Path

from .mounts import real


def checkout_around(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def history_outside(checkout: Path) -> Path | None:
    """The `.git` folder of a linked worktree's repository, or a submodule's part of one.

    A run may have written the `.git` file that points there, so it counts only if the other side agrees.
    """
    if (own := _pointed_at(checkout / ".git")) is None:
        return None
    if own.parent.name == "worktrees" and _pointed_at(own / "gitdir") == checkout / ".git":
        return own.parent.parent
    for outer in checkout.parents:
        if own.is_relative_to(outer / ".git" / "modules"):
            return own
    return None


def _pointed_at(file: Path) -> Path | None:
    if not os.path.isfile(file):
        return None
    try:
        with open(file, "rb") as opened:
            target = os.fsdecode(opened.read(8192)).removeprefix("gitdir: ").rstrip("\r\n")
        return real(file.parent / target)
    except (OSError, ValueError):
        return None
