"""The fence around a scout: bubblewrap's arguments, and what is kept out of its environment.

The network stays open, since an agent needs its model. docs/commands.md lists what that lets through.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import anyio

from ...kernel.errors import AgentFailed, InvalidInput

StrPath = str | os.PathLike[str]

_DATABASE = re.compile(r"postgres(ql)?(\+\w+)?://|\b(dbname|password)\s*=", re.IGNORECASE)
# /run is hidden for its sockets (Docker, D-Bus, PostgreSQL), which a read-only mount does not close.
_KEPT_IN_RUN = ("/run/current-system", "/run/media", "/run/systemd/resolve")


def is_database(store: str) -> bool:
    return store.lower().startswith(("postgres://", "postgresql://"))


def writable_paths(writable: Iterable[StrPath], stores: Iterable[str]) -> list[Path]:
    """The real paths, or `InvalidInput` if one is missing or would let a scout change one of `stores`."""
    if isinstance(writable, str | os.PathLike):
        raise InvalidInput("writable", f"it takes a list of paths. Write [{os.fspath(writable)!r}].")
    files = [Path(store).expanduser() for store in stores if not is_database(store) and store != ":memory:"]
    guarded = [form for file in files for form in (file.resolve(), file.parent.resolve() / file.name)]
    paths = [Path(path).expanduser().resolve() for path in writable]
    for path in paths:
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


def fenced_environment(env: Mapping[str, str], scratch: str) -> dict[str, str]:
    kept = {
        name: value for name, value in env.items() if not (name.startswith("PG") or _DATABASE.search(value))
    }
    return kept | {"TMPDIR": scratch, "WAKEFUL_SCRATCH": scratch}


async def fence(scratch: str, writable: Iterable[StrPath], stores: Sequence[str]) -> list[str]:
    """What to put before a command. It has been tried, so a later failure is the command's own."""
    if (bwrap := shutil.which("bwrap")) is None:
        raise _refused(
            "a scout needs bubblewrap, and bwrap is not on PATH. "
            "Install it (Linux only: apt install bubblewrap), or use shape 'ship'."
        )
    try:
        paths = writable_paths(writable, stores)
    except InvalidInput as error:
        raise _refused(str(error)) from None
    # No --die-with-parent: it follows the thread that spawned, which trio retires. The reaper does that job.
    arguments = [bwrap, "--unshare-all", "--share-net", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
    arguments += ["--dev", "/dev", "--tmpfs", "/dev/shm", "--tmpfs", "/run"]
    for kept in (*_KEPT_IN_RUN, os.path.realpath("/etc/resolv.conf")):
        if kept.startswith("/run/"):
            arguments += ["--ro-bind-try", kept, kept]
    for path in (*map(str, paths), scratch):
        arguments += ["--bind", path, path]
    for key in _database_keys(stores):
        arguments += ["--ro-bind", "/dev/null", key]
    arguments += ["--proc", "/proc", "--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/run"]
    arguments.append("--")
    trial = await anyio.run_process(
        [*arguments, "/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, env={}, check=False
    )
    if trial.returncode:
        raise _refused(
            f"the fence cannot be built here ({trial.stderr.decode(errors='replace').strip()}). "
            "Allow user namespaces for bwrap, or use shape 'ship'."
        )
    return arguments


def _refused(why: str) -> AgentFailed:
    return AgentFailed(f"refused: {why}", spent_nothing=True)


def _database_keys(stores: Sequence[str]) -> Iterator[str]:
    """Files that open a PostgreSQL store to anyone who can reach them: passwords and local sockets."""
    urls = [store for store in stores if is_database(store)]
    if not urls:
        return
    places = ["~/.pgpass", "~/.pg_service.conf", "~/.postgresql/postgresql.key", "/tmp"]
    places += [os.environ.get(name, "") for name in ("PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY", "PGHOST")]
    for url in urls:
        places += map(unquote, re.findall(r"[?&](?:host|passfile|sslkey)=([^&]+)", url))
        places += map(unquote, re.findall(r"(?i)[/@](%2F[^:/?]*)", url))
    for place in filter(None, places):
        path = Path(os.path.expanduser(place))
        for key in path.glob(".s.PGSQL.*[0-9]") if path.is_dir() else [path]:
            if os.path.exists(key) and not (real := os.path.realpath(key)).startswith(("/run/", "/dev/")):
                yield real
