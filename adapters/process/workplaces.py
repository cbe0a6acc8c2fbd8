"""The folder in which one session's runs work, each in a worktree of its own.

Agents file their conversations by working folder, so the path must stay the same. A worktree is moved there for its
run, and back to its own name afterwards. A record beside the folder is written before each step, so that the next run
can finish whatever a killed one left.
"""

import hashlib
import itertools
import json
import math
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from enum import StrEnum
from pathlib import Path

import anyio
import anyio.lowlevel
import anyio.to_thread
from attrs import asdict, field, frozen
from filelock import FileLock, Timeout

from ...kernel.errors import AgentFailed, SessionBusy
from ...kernel.model.schedule import Target
from ...kernel.model.wake import RetryLater, Wake
from ..files.disk import replacing
from ..files.places import data_folder
from . import reaper
from .children import working_folder
from .git import GitFailed
from .posix import require_posix
from .worktree import Repository, Worktree

PATIENCE = 120.0  # seconds in which to check and remove a worktree
PATIENCE_IF_INTERRUPTED = 2.0  # with the time that a child has to end, it fits in the scheduler's grace


class Stage(StrEnum):
    DISPOSABLE = "disposable"  # it is being made or removed, and holds no work
    IN_USE = "in use"
    IDLE = "idle"  # its attempt has ended. It is being checked, or waits for the next attempt.


@frozen
class Record:
    key: str
    name: str
    stage: Stage = field(converter=Stage)


class Workplace:
    def __init__(self, wake: Wake, repository: Repository, root: Path) -> None:
        self._wake = wake
        self._repository = repository
        self._root = root
        user = f"series {wake.series_id}" if wake.target == Target.SPAWN else f"session {wake.session}"
        name = f"{_plain(repository.checkout.name)}-{_digest(repository.checkout, user)}"
        self.path = root / "running" / name
        self._record = root / "running" / f"{name}.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        for folder in (self._root.parent, self._root, self.path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(f"{self.path}.lock", mode=0o600, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise RetryLater(5, "another run of its session is using the worktree's folder") from None
        try:
            yield
        finally:
            Path(lock.lock_file).unlink(missing_ok=True)  # filelock does not count a lock on a deleted file
            lock.release()

    async def clear(self) -> None:
        """Deals with what an earlier run or attempt left."""
        left = self._read()
        if left is not None and left.stage is Stage.IN_USE:
            await anyio.sleep(
                reaper.TERM_GRACE
            )  # its scheduler died, and its agent may have this long to live
        if left is not None:
            worktree = Worktree(self._repository, self._root / left.name)
            if left.stage is Stage.DISPOSABLE:
                await self._remove(worktree, left.key)
            elif left.key == self._wake.key:
                await anyio.to_thread.run_sync(worktree.move_back_from, self.path)
            else:
                await self._put_away(worktree, left.key, f"The worktree that run {left.key} left", PATIENCE)
            await anyio.lowlevel.checkpoint()
        if os.path.lexists(self.path):
            aside = self.path.rename(self._root / f"{self.path.name}-{os.urandom(4).hex()}")
            self._wake.remark(
                f"A folder of unknown origin was in its worktree's place. It is kept at {aside}."
            )

    async def fill(self) -> Worktree:
        """With the worktree of this run's last attempt, or else a new one."""
        wake = self._wake
        name = f"{_plain(self._repository.checkout.name)}-{_plain(wake.name or 'run')}-{_digest(wake.key)}"
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        worktrees = (Worktree(self._repository, self._root / name) for name in names)
        worktree = next(each for each in worktrees if each.is_whole or each.is_unused)
        if not worktree.is_whole:
            await self._write(Record(wake.key, worktree.path.name, Stage.DISPOSABLE))
            try:
                await worktree.make()
            except BaseException:
                with anyio.move_on_after(PATIENCE_IF_INTERRUPTED, shield=True):
                    await self._remove(worktree, wake.key)
                raise
        with anyio.CancelScope(shield=True):
            await self._write(Record(wake.key, worktree.path.name, Stage.IN_USE))
            await anyio.to_thread.run_sync(worktree.move_to, self.path)
        return worktree

    async def leave(self, worktree: Worktree, *, for_retry: bool) -> None:
        """Raises nothing, not even an interrupt, so that a reply that was paid for is not lost."""
        wake, interrupted = self._wake, anyio.current_effective_deadline() == -math.inf
        with anyio.CancelScope(shield=True):
            try:
                await self._write(Record(wake.key, worktree.path.name, Stage.IDLE))
                patience = PATIENCE_IF_INTERRUPTED if interrupted else PATIENCE
                await self._put_away(worktree, wake.key, "Its worktree", patience, for_retry=for_retry)
            except OSError as error:
                wake.remark(
                    f"Its worktree at {self.path} could not be put away: {error}. The next run tries again."
                )

    async def _put_away(
        self, worktree: Worktree, key: str, subject: str, patience: float, *, for_retry: bool = False
    ) -> None:
        """Removes it if it is known to be unchanged, and otherwise says where it is."""
        deadline = anyio.current_time() + patience
        await anyio.to_thread.run_sync(worktree.move_back_from, self.path)
        if not os.path.lexists(worktree.path):  # someone has removed it, and git may still hold its commits
            return self._record.unlink(missing_ok=True)
        state = "could not be checked in time"
        with anyio.CancelScope(deadline=deadline):
            state = await _state_of(worktree)
        if state:
            self._wake.remark(f"{subject} {state}, and is kept at {worktree.path}")
            self._record.unlink(missing_ok=True)
        elif not for_retry:
            with anyio.CancelScope(deadline=deadline):
                await self._remove(worktree, key)

    async def _remove(self, worktree: Worktree, key: str) -> None:
        with anyio.CancelScope(shield=True):
            await self._write(Record(key, worktree.path.name, Stage.DISPOSABLE))
        await anyio.to_thread.run_sync(worktree.remove, abandon_on_cancel=True)
        self._record.unlink(missing_ok=True)

    def _read(self) -> Record | None:
        try:
            record = Record(**json.loads(self._record.read_bytes()))
            return record if re.fullmatch(r"[\w-]+", record.name) else None
        except (FileNotFoundError, ValueError, TypeError):
            return None

    async def _write(self, record: Record) -> None:
        def write() -> None:
            with replacing(self._record) as file:
                file.write(json.dumps(asdict(record)).encode())

        await anyio.to_thread.run_sync(write)


@asynccontextmanager
async def open_worktree(wake: Wake) -> AsyncIterator[Path]:
    """The folder that stands for `wake.cwd` in this run's worktree, or `AgentFailed` with the reason."""
    require_posix("A worktree", "turn worktree off")
    cwd = Path(working_folder(wake) or ".").resolve()
    with ExitStack() as stack:
        try:
            repository = await Repository.around(cwd)
            workplace = Workplace(wake, repository, _root_outside(repository))
            stack.enter_context(workplace.locked())
            await workplace.clear()
            worktree = await workplace.fill()
        except (GitFailed, OSError) as error:
            raise _no_worktree(cwd, str(error)) from None
        for_retry = False
        try:
            if not (folder := workplace.path / repository.subfolder).is_dir():
                raise _no_worktree(cwd, "that folder is not in the last commit. Commit it, or name another")
            yield folder
        except (RetryLater, SessionBusy):
            for_retry = True
            raise
        finally:
            await workplace.leave(worktree, for_retry=for_retry)


def _root_outside(repository: Repository) -> Path:
    root = (data_folder() / "worktrees").resolve()
    if root.is_relative_to(repository.checkout) or root.is_relative_to(repository.git_dir):
        raise GitFailed(f"worktrees go in {root}, which is inside it. Set XDG_DATA_HOME to a folder outside")
    return root


async def _state_of(worktree: Worktree) -> str:
    """Why it must be kept, in words. Empty if it need not be."""
    try:
        changes = await worktree.changes()
    except (GitFailed, OSError, ValueError) as error:
        return f"could not be checked ({error})"
    return f"has {' and '.join(changes)}" if changes else ""


def _no_worktree(cwd: Path, why: str) -> AgentFailed:
    return AgentFailed(f"no worktree of {cwd} can be made: {why}.", spent_nothing=True)


def _plain(name: str) -> str:
    """What git leaves as it is in a worktree's name, and no shell needs quoted."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", name)[:40].strip("-") or "x"


def _digest(*parts: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:12]
