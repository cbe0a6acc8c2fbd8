"""The files of keys and passwords that people keep in a checkout and out of its history.

They are known by name. To hide all that git ignores would also take away logs, builds and installed packages.
"""

import os
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .checkouts import checkout_around
from .git import Git, GitFailed
from .mounts import real

MAX_ENTRIES = 200_000  # that are looked at, those nearest the top first

_FILES = re.compile(
    r""" \.env(?:[._-].*)? | .*\.env | \.envrc | \.dev\.vars
       | \.(?:netrc|npmrc|pypirc|pgpass|git-credentials) | id_(?:rsa|dsa|ecdsa|ed25519)
       | .*\.(?:pem|key|p12|pfx|jks|keystore|tfvars|tfstate(?:\.backup)?)
       | \.?(?:secrets?|credentials)
       | .*(?:secret|credential|service.?account).*\.(?:json|ya?ml|toml|ini|cfg|conf|txt)""",
    re.IGNORECASE | re.VERBOSE,
)
_SAMPLES = (".example", ".sample", ".template")
_FOLDERS = {"secrets", ".secrets", ".aws", ".ssh", ".gnupg"}  # all that is in one
_NOT_THE_USERS = {".git", "node_modules", "site-packages", "__pycache__"}


class Found(NamedTuple):
    files: list[Path]  # by their real paths
    whole: bool  # every entry was looked at


def named_as_secrets(top: Path, passed_over: Callable[[Path], bool]) -> Found:
    """`passed_over` says which files and folders below `top` to leave alone."""
    files, folders, seen = [], deque([(top, False)]), 0
    while folders and seen < MAX_ENTRIES:
        folder, all_secret = folders.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                seen += 1
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _NOT_THE_USERS and not passed_over(path := Path(entry)):
                        folders.append((path, all_secret or entry.name in _FOLDERS))
                elif (all_secret or _FILES.fullmatch(entry.name)) and not entry.name.endswith(_SAMPLES):
                    if os.path.isfile(entry) and not passed_over(path := real(entry.path)):
                        files.append(path)
    return Found(files, whole=not folders)


async def untracked(files: list[Path], top: Path) -> list[Path]:
    """One that git tracks can be read from its history anyway. If git cannot tell, none is taken to be tracked."""
    tracked: set[str] = set()
    if files and checkout_around(top) is not None:
        with suppress(GitFailed):
            tracked.update((await Git(top)("ls-files", "-z")).split("\0"))
    return [file for file in files if os.path.relpath(file, top) not in tracked]
