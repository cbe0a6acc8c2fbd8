"""The paths that a program needs in order to start, wherever it is installed.

They are as narrow as the usual layouts allow, since `~/.local` and `~/.cargo` hold secrets beside programs.
"""

import errno
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from .mounts import links_on_the_way, real

_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec", "pyvenv.cfg", "ssl/cert.pem", "ssl/cacert.pem")
_INTERPRETER = re.compile(r"(python|pypy|node|bun|ruby|perl|php|(ba|da|z)?sh)[\d.]*")
_MAX_INTERPRETERS = 5  # one script's interpreter may be another script


def needed_by(command: Sequence[str], search_path: str, cwd: Path) -> list[Path]:
    """Raises the `OSError` that starting it would, which the fence would turn into an exit status."""
    program = _found(command[0], search_path, cwd)
    paths = list(_with_interpreters(program, search_path, cwd))
    if _INTERPRETER.fullmatch(program.name):
        script = next((cwd / argument for argument in command[1:] if not argument.startswith("-")), None)
        if script is not None and os.path.isfile(script):
            paths += _installation(script)
    return paths


def needed_for_tools_in(folder: Path, search_path: str) -> Iterator[Path]:
    """For a folder on PATH: the folder, its libraries, and the programs that its symlinks lead to."""
    yield from _around(folder)
    yield folder
    with suppress(OSError):
        for entry in folder.iterdir():
            with suppress(OSError):
                if entry.is_symlink():
                    yield from _with_interpreters(_found(str(entry), "", folder), search_path, folder)


def _found(name: str, search_path: str, cwd: Path) -> Path:
    folders = os.pathsep.join(str(cwd / folder) for folder in search_path.split(os.pathsep))
    path = cwd / name if os.sep in name else shutil.which(name, path=folders)
    if path is None or not os.path.exists(path):
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
    if not (os.path.isfile(path) and os.access(path, os.X_OK)):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return Path(path)


def _with_interpreters(program: Path, search_path: str, cwd: Path) -> Iterator[Path]:
    for _ in range(_MAX_INTERPRETERS):
        yield from _installation(program)
        if not (words := _interpreter_line(program)):
            return
        program = _found(str(cwd / words[0]), search_path, cwd)
        names = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
        if program.name == "env" and names:
            with suppress(OSError):  # env says itself what it cannot find
                program = _found(names[0], search_path, cwd)


def _interpreter_line(program: Path) -> list[str]:
    try:
        with open(program, "rb") as file:
            line = file.readline(256)
    except PermissionError:
        return []
    return re.findall(r"[^ \t\n\0]+", os.fsdecode(line[2:])) if line.startswith(b"#!") else []


def _installation(file: Path) -> Iterator[Path]:
    """The file, and what lies around it under each of its names."""
    for name in (*filter(os.path.isfile, links_on_the_way(file)), real(file)):
        yield from _around(name.parent)
    yield file


def _around(folder: Path) -> Iterator[Path]:
    if "node_modules" in folder.parts:
        yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    elif folder.name in (
        "shims",
        "pnpm",
    ):  # launchers, of pyenv and its like, for what is installed near them
        yield folder.parent if folder.name == "shims" else folder
    elif folder.name in ("bin", "sbin"):
        yield from _prefix(folder.parent)
        if (base := _base_of_venv(folder.parent)) is not None:
            yield from _prefix(base)
    else:
        yield folder / "node_modules"


def _prefix(prefix: Path) -> list[Path]:
    return [prefix / part for part in _PARTS_OF_A_PREFIX]


def _base_of_venv(venv: Path) -> Path | None:
    with suppress(OSError, ValueError):
        if home := re.search(r"^home *= *(/.*)", (venv / "pyvenv.cfg").read_text(), re.MULTILINE):
            return Path(home[1].strip()).parent
    return None
