"""What a scout sees of the file system, as bubblewrap's arguments.

Everything starts read-only. A rule changes that for one path and what is below it, so the rule for the longest path
decides. Of two rules for one path, the later decides. Rules are kept by real path.
"""

import os
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

from ...kernel.errors import InvalidInput

MAX_ENTRIES = 500  # of a folder that is shown in part. Each is a mount.
_MAX_LINKS = 40


class View(Enum):
    READ_ONLY = auto()
    WRITABLE = auto()
    PRIVATE = auto()  # an empty folder of the scout's own
    BLANK = (
        auto()
    )  # a read-only folder that holds only what other rules put there, or a file that cannot be opened
    DEVICES = auto()
    PROCESSES = auto()


_SHOWN = (View.READ_ONLY, View.WRITABLE)
_HIDDEN = (View.PRIVATE, View.BLANK)


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def links_on_the_way(path: Path) -> Iterator[Path]:
    """Each symlink that is followed to reach `path`, by the real path of its folder."""
    reached, ahead, followed = Path("/"), list(path.parts), 0
    while ahead and followed < _MAX_LINKS:
        step = reached / ahead.pop(0)
        if os.path.islink(step):
            yield step
            ahead[:0], followed = step.readlink().parts, followed + 1
        else:
            reached = Path(os.path.normpath(step))


class Mounts:
    def __init__(self) -> None:
        self._views = {
            Path("/"): View.READ_ONLY,
            Path("/proc"): View.PROCESSES,
            Path("/dev"): View.DEVICES,
            Path("/dev/shm"): View.PRIVATE,
        }
        self._links: set[Path] = set()
        self._left_out: set[Path] = set()

    def set(self, path: Path, view: View) -> None:
        """A path that does not exist is passed over. The symlinks that lead to it go on working."""
        if os.path.exists(path):
            self._views[real(path)] = view
            self._links.update(links_on_the_way(path))

    def reveal(self, path: Path) -> None:
        """Makes it readable if it lies in a hidden folder. It does not undo a rule for this very path."""
        if os.path.exists(path) and not self._is_left_out(target := real(path)):
            self._links.update(links_on_the_way(path))
            if self.hides(target):
                self._views.setdefault(target, View.READ_ONLY)

    def leave_out(self, file: Path) -> None:
        """Hides it and what is named after it (`NAME.*`, `NAME-*`), even what is made or replaced later."""
        self._left_out.add(file)

    def hides(self, path: Path) -> bool:
        for each in (path, *path.parents):
            if each in self._views or self._is_left_out(each):
                break
        return self._views.get(each, View.BLANK) in _HIDDEN

    def covers(self, path: Path) -> bool:
        """Whether a rule for this very path puts something else in its place."""
        return self._views.get(path, View.READ_ONLY) not in _SHOWN

    def view_of(self, path: Path) -> View:
        return next(self._views[each] for each in (path, *path.parents) if each in self._views)

    def arguments(self, cwd: Path) -> list[str]:
        """Call it once, after the last rule."""
        in_part = [
            folder
            for folder in sorted({file.parent for file in self._left_out})
            if self._show_in_part(folder)
        ]
        self._pin_folders_above_rules()
        mounts, seals = [], []
        for path, view in sorted(self._views.items()):  # a folder comes before what is in it
            if view is View.BLANK and path not in in_part and self.view_of(path.parent) not in _SHOWN:
                continue
            mounts += _mount(path, view)
            if view not in (*_SHOWN, View.PRIVATE) and os.path.isdir(path):
                seals += ["--remount-ro", str(path)]
        for link in sorted(self._links):
            if self.view_of(link.parent) in _HIDDEN:
                mounts += ["--symlink", os.readlink(link), str(link)]
        return [*mounts, "--dir", str(cwd), *seals, "--chdir", str(cwd)]

    def _is_left_out(self, path: Path) -> bool:
        return any(
            path.parent == file.parent and f"{path.name}.".startswith((f"{file.name}.", f"{file.name}-"))
            for file in self._left_out
        )

    def _show_in_part(self, folder: Path) -> bool:
        """A mount over a file would not do: it falls away when the file is replaced, and misses new files."""
        if self.view_of(folder) is not View.READ_ONLY or not os.path.isdir(folder):
            return False
        entries = [entry for entry in folder.iterdir() if not self._is_left_out(entry)]
        if len(entries) > MAX_ENTRIES:
            raise InvalidInput(
                "store",
                f"it cannot be hidden among the {len(entries):,} entries of {folder}. Move it to a folder of its own.",
            )
        self._views[folder] = View.BLANK
        for entry in entries:
            if entry.is_symlink():
                self._links.add(entry)
            else:
                self._views.setdefault(entry, View.READ_ONLY)
        return True

    def _pin_folders_above_rules(self) -> None:
        """A mount cannot be renamed. A plain folder above one can, and another put in its place."""
        for path in list(self._views):
            for folder in path.parents:
                if self.view_of(folder) is View.WRITABLE:
                    self._views[folder] = View.WRITABLE


def _mount(path: Path, view: View) -> list[str]:
    place = str(path)
    match view:
        case View.READ_ONLY:
            return ["--ro-bind-try", place, place]
        case View.WRITABLE:
            return ["--bind", place, place]
        case View.DEVICES:
            return ["--dev", place]
        case View.PROCESSES:
            return ["--proc", place]
    return ["--tmpfs", place] if os.path.isdir(path) else ["--ro-bind", os.devnull, place]
