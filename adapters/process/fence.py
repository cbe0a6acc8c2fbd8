"""The fence around a scout: which paths it may write, which it may read, and which are hidden.

The network stays open, since an agent needs its model. docs/commands.md lists what that lets through.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import anyio
import anyio.to_thread
from attrs import frozen

from ...kernel.errors import AgentFailed, InvalidInput
from ...kernel.model.wake import Wake
from ..files.places import data_folder
from . import installed, secret_files
from .checkouts import checkout_around, history_outside
from .environment import CA_BUNDLES
from .mounts import Mounts, View, links_on_the_way, real

StrPath = str | os.PathLike[str]

# /run is hidden for its sockets (Docker, D-Bus, PostgreSQL), which a read-only mount does not close.
_KEPT_IN_RUN = ("/run/current-system", "/run/media", "/run/systemd/resolve", "/etc/resolv.conf")
_USER_FOLDERS = ("HOME", *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "STATE", "CACHE")))
_USER_KEYS = ("XDG_RUNTIME_DIR", "GNUPGHOME", "SSH_AUTH_SOCK", "XAUTHORITY")
# Service accounts have such homes. They hold no secrets, and nothing starts without them.
_NOT_A_HOME = re.compile(r"/|/(usr|usr/s?bin|s?bin|etc|var|dev(/.*)?|proc)")


def is_database(store: str) -> bool:
    return store.lower().startswith(("postgres://", "postgresql://"))


def named_paths(field: str, paths: Iterable[StrPath]) -> list[Path]:
    """Paths as a host gave them, made absolute. Symlinks stay, since a program may know a path by that name."""
    if isinstance(paths, str | os.PathLike):
        raise InvalidInput(field, f"it takes a list of paths. Write [{os.fspath(paths)!r}].")
    named = list(paths)
    for path in named:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
            raise InvalidInput(field, f"{path!r} is not a path. Name a file or a folder.")
    return [Path(os.path.expanduser(path)).absolute() for path in named]


def writable_paths(writable: Iterable[StrPath], stores: Iterable[str]) -> list[Path]:
    """Raises `InvalidInput` if one is missing or would let a scout change one of `stores`."""
    guarded, paths = _store_files(stores), named_paths("writable", writable)
    for path in map(real, paths):
        if not path.exists():
            raise InvalidInput("writable", f"{path} does not exist. Create it first.")
        for file in guarded:
            beside = path.parent == file.parent and path.name.startswith(file.stem) and not path.is_dir()
            if beside or any(folder.exists() and folder.samefile(path) for folder in file.parents):
                raise InvalidInput(
                    "writable",
                    f"{path} would let a scout write the store {file}. Name a narrower path, or move the store.",
                )
    return paths


@frozen(kw_only=True)
class Fence:
    env: Mapping[str, str]
    cwd: str | None  # or the scheduler's
    scratch: Path
    writable: Iterable[StrPath]
    readable: Iterable[StrPath]
    hidden: Iterable[StrPath]
    stores: Sequence[str]

    async def around(self, command: Sequence[str], wake: Wake) -> list[str]:
        """The fenced command. The fence has been tried, so a later failure is the command's own."""
        if (bwrap := shutil.which("bwrap")) is None:
            raise _refused(
                "a scout needs bubblewrap, and bwrap is not on PATH. "
                "Install it (Linux only: apt install bubblewrap), or use shape 'ship'."
            )
        try:
            cwd = Path(self.cwd or os.getcwd())
        except FileNotFoundError:
            raise _refused("the scheduler's working folder was deleted. Give the schedule a cwd.") from None
        try:
            mounts = await anyio.to_thread.run_sync(self._mounts, command, cwd)
            sees_cwd = not mounts.hides(real(cwd))
            await self._hide_secrets(mounts, real(cwd), wake)
            views = await anyio.to_thread.run_sync(mounts.arguments, real(cwd))
        except InvalidInput as error:
            raise _refused(str(error)) from None
        if not sees_cwd:
            tell = wake.remark if self.cwd else wake.log
            tell(f"A scout sees {cwd} as empty, though it works there. Give it a narrower folder as cwd.")
        arguments = [os.path.abspath(bwrap), "--unshare-all", "--share-net", "--cap-drop", "ALL", *views]
        arguments.append("--")
        trial = await anyio.run_process(
            [*arguments, "/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, env={}, check=False
        )
        if trial.returncode:
            raise _refused(
                f"the fence cannot be built here ({trial.stderr.decode(errors='replace').strip()}). "
                "Allow user namespaces for bwrap, or use shape 'ship'."
            )
        return [*arguments, *command]

    def _mounts(self, command: Sequence[str], cwd: Path) -> Mounts:
        writable = writable_paths(self.writable, self.stores)
        readable = named_paths("readable", self.readable)
        mounts = Mounts()
        self._hide(mounts)
        for path in (*writable, self.scratch):
            mounts.set(path, View.WRITABLE)
        for path in readable:
            mounts.set(path, View.READ_ONLY)
        for path in (*writable, *readable):
            _check_links(path, mounts)
        for path in self._needed(command, cwd, mounts):
            mounts.reveal(path)
        for key in _database_keys(self.stores):
            mounts.set(key, View.BLANK)
        return mounts

    async def _hide_secrets(self, mounts: Mounts, cwd: Path, wake: Wake) -> None:
        """Those in its checkout, or in a cwd that is in none. A path that the host has named stays as it is."""
        checkout = checkout_around(cwd)
        if mounts.hides(top := cwd if checkout is None or mounts.hides(checkout) else checkout):
            return
        named = set(map(real, named_paths("readable", [*self.readable, *self.writable])))

        def passed_over(path: Path) -> bool:
            return path in named or mounts.covers(path)

        found = await anyio.to_thread.run_sync(secret_files.named_as_secrets, top, passed_over)
        for file in (files := await secret_files.untracked(found.files, top)):
            mounts.set(file, View.BLANK)
        if files:
            names = ", ".join(os.path.relpath(file, top) for file in files)
            wake.log(f"Hidden from this scout, unless they are named in readable: {names}")
        if not found.whole:
            wake.remark(
                f"Only the first {secret_files.MAX_ENTRIES:,} entries of {top} were searched for secrets to hide."
            )

    def _hide(self, mounts: Mounts) -> None:
        mounts.set(Path("/run"), View.BLANK)
        for path in (*_paths_in(os.environ, _USER_KEYS), *_tmux_sockets(), data_folder()):
            mounts.set(path, View.BLANK)
        for path in named_paths("hidden", self.hidden):
            mounts.set(path, View.BLANK)
        for file in _store_files(self.stores):
            mounts.leave_out(file)
        homes = [*_paths_in(os.environ, _USER_FOLDERS), *_paths_in(self.env, _USER_FOLDERS), *_account_home()]
        for folder in (*map(Path, ("/tmp", "/var/tmp", tempfile.gettempdir())), *homes):
            if not _NOT_A_HOME.fullmatch(str(real(folder))):
                mounts.set(folder, View.PRIVATE)

    def _needed(self, command: Sequence[str], cwd: Path, mounts: Mounts) -> Iterator[Path]:
        """What any scout sees, even in a hidden folder: its cwd and its checkout, its program, and its tools."""
        search_path = self.env.get("PATH", os.defpath)
        tools = [
            folder for folder in _paths_in({"PATH": search_path}, ["PATH"]) if mounts.hides(real(folder))
        ]
        yield from map(Path, _KEPT_IN_RUN)
        yield from _paths_in(self.env, CA_BUNDLES)
        yield from installed.needed_by(command, search_path, cwd)
        for folder in tools:
            yield from installed.needed_for_tools_in(folder, search_path)
        if (checkout := checkout_around(real(cwd))) is not None:
            yield checkout
            yield from filter(None, [history_outside(checkout)])
        yield cwd


def _refused(why: str) -> AgentFailed:
    return AgentFailed(f"refused: {why}", spent_nothing=True)


def _check_links(path: Path, mounts: Mounts) -> None:
    """No mount can hold a symlink in place, and one that a scout has redirected would open any path to the next."""
    for link in links_on_the_way(path):
        if mounts.view_of(link.parent) is View.WRITABLE:
            raise InvalidInput(
                "writable",
                f"a scout could redirect the symlink {link}, since its folder is writable. "
                "Name narrower paths, or put the file itself in the symlink's place.",
            )


def _store_files(stores: Iterable[str]) -> list[Path]:
    """Each under its real name, and under the name that its side files are named after."""
    files = [Path(store).expanduser() for store in stores if not is_database(store) and store != ":memory:"]
    return [form for file in files for form in (real(file), real(file.parent) / file.name)]


def _paths_in(env: Mapping[str, str], names: Iterable[str]) -> list[Path]:
    parts = (part for name in names for part in env.get(name, "").split(os.pathsep))
    return [Path(part) for part in parts if os.path.isabs(part)]


def _account_home() -> Iterator[Path]:
    """It need not be $HOME, and ssh reads keys from it all the same."""
    import pwd

    with suppress(KeyError):
        yield Path("/", pwd.getpwuid(os.getuid()).pw_dir)


def _tmux_sockets() -> list[Path]:
    sockets = [folder / f"tmux-{os.getuid()}" for folder in _paths_in(os.environ, ["TMUX_TMPDIR"])]
    return sockets + _paths_in({"TMUX": os.environ.get("TMUX", "").partition(",")[0]}, ["TMUX"])


def _database_keys(stores: Sequence[str]) -> Iterator[Path]:
    """Files that open a PostgreSQL store to anyone who can reach them: passwords and local sockets."""
    urls = [store for store in stores if is_database(store)]
    if not urls:
        return
    places = ["~/.pgpass", "~/.pg_service.conf", "~/.postgresql/postgresql.key", "/tmp"]
    places += [os.environ.get(name, "") for name in ("PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY", "PGHOST")]
    for url in urls:
        places += map(unquote, re.findall(r"[?&](?:host|passfile|sslkey)=([^&]+)", url))
        places += map(unquote, re.findall(r"(?i)[/@](%2F[^:/?]*)", url))
    for path in named_paths("store", filter(None, places)):
        yield from path.glob(".s.PGSQL.*[0-9]") if os.path.isdir(path) else [path]
