"""One session's file: a header, then a line for each message or change of status.

Every line repeats how the session stands after it, so the last line is all that a writer reads. A wake's
turn is an `flock` on the file, which ends with its process. Callers hold the folder's lock.
"""

import os
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from ...kernel import codec
from ...kernel.errors import StoreError
from ...kernel.ports import SessionState
from ..files import disk
from ..process.pids import is_alive
from .choosing import Turn
from .lines import last_line_start, records_backwards
from .messages import STAND_INS, Message, Role

FORMAT = "wakeful-transcript"
VERSION = 1


class TranscriptFile:
    def __init__(self, path: Path, *, write: bool) -> None:
        self.path = path
        self._file = open(path, "a+b" if write else "rb", buffering=0, opener=_owner_only)  # noqa: SIM115
        self._fd = self._file.fileno()
        self.parent: str | None = None  # of a spawned session
        try:
            if self.size():
                self._check_header()
            self._read_standing()
        except BaseException:
            self.close()
            raise

    def _read_standing(self) -> None:
        last = next(records_backwards(self._fd), {})
        self.role: str | None = last.get("role") or last.get("after")  # who spoke last
        self.turn: str | None = last.get("turn")  # the key of a wake whose turn has not ended
        self.status: str | None = last.get("status")  # "live" or "closed", of work outside any turn
        self.pid: int | None = last.get("pid")  # the process that does that work

    def close(self) -> None:
        self._file.close()

    def size(self) -> int:
        return os.fstat(self._fd).st_size

    def is_at(self, path: Path) -> bool:
        return path.exists() and os.path.samestat(os.fstat(self._fd), path.stat())

    def has_messages(self) -> bool:
        return next(self.messages_backwards(), None) is not None

    def take_turn(self) -> bool:
        import fcntl  # here, so that Windows can import this module and be told what it lacks

        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def leave_turn(self) -> None:
        import fcntl

        fcntl.flock(self._fd, fcntl.LOCK_UN)  # closing is not enough if the host has forked

    def in_turn(self) -> bool:
        if not self.take_turn():
            return True
        self.leave_turn()
        return False

    def state(self) -> SessionState:
        if self.in_turn():
            return SessionState.LIVE
        if self.status == "live":
            return SessionState.LIVE if self.pid is None or is_alive(self.pid) else SessionState.CRASHED
        return SessionState.CRASHED if self.turn and not self.status else SessionState.CLOSED

    def messages_backwards(self) -> Iterator[Message]:
        for record in records_backwards(self._fd):
            if record.get("role") in STAND_INS:
                try:
                    at = datetime.fromisoformat(record["at"])
                    yield Message(record["role"], str(record["text"]), at, record.get("key"))
                except (KeyError, TypeError, ValueError):
                    raise StoreError(
                        f"{self.path} has a message without 'text' or a valid 'at'. Mend or remove that line."
                    ) from None

    def turns_backwards(self) -> Iterator[Turn[Message]]:
        """Those that have a reply, or a note in its place."""
        for reply, prompt in pairwise(self.messages_backwards()):
            if reply.role == "assistant":
                yield Turn.of(prompt.text, reply.text, [prompt, reply], len(prompt.text) + len(reply.text))

    def would_repeat(self, note: str) -> bool:
        """Whether the last message is a wake whose routine has ended with `note` before, with nothing said since."""
        last = next(self.messages_backwards(), None)
        return last is not None and Turn.of(last.text, note, [last], 0).repeats(self.turns_backwards())

    def end_crashed_turn(self, now: datetime) -> None:
        if self.turn is None or self.role != "user":
            return
        note, self.turn = STAND_INS["assistant"], None
        if self.would_repeat(note) and "role" in next(records_backwards(self._fd)):
            self.take_back(last_line_start(self._fd), now)
        else:
            self.say("assistant", note, now)

    def take_back(self, size: int, now: datetime) -> None:
        """Removes the turn that began at `size`. What has been said since of work outside it still holds."""
        work = self.status, self.pid
        self._cut_to(size)
        self._read_standing()
        if self.turn is not None or (self.status, self.pid) != work:
            self.turn, (self.status, self.pid) = None, work
            self.note(now)

    def start(self, session: str, parent: str | None, now: datetime) -> None:
        self._write([{"format": FORMAT, "version": VERSION, "session": session, "parent": parent}], now)

    def say(self, role: Role, text: str, now: datetime, **details: Any) -> None:
        """Adds a message, after a stand-in for the other side if that is needed for roles to alternate."""
        said: list[dict[str, Any]] = [{"role": role, "text": text, **details}]
        if (self.role or "assistant") == role:
            other: Role = "user" if role == "assistant" else "assistant"
            said.insert(0, {"role": other, "text": STAND_INS[other]})
        self.role = role
        self._write([message | self._standing(now) for message in said], now)

    def note(self, now: datetime) -> None:
        self._write([{"after": self.role} | self._standing(now)], now)

    def _cut_to(self, size: int) -> None:
        os.ftruncate(self._fd, size)

    def sync(self) -> None:
        disk.sync(self._fd)

    def _standing(self, now: datetime) -> dict[str, Any]:
        standing = {"at": now.isoformat(), "turn": self.turn, "status": self.status, "pid": self.pid}
        return {name: value for name, value in standing.items() if value is not None}

    def _write(self, records: list[dict[str, Any]], now: datetime) -> None:
        size = self.size()
        torn = size > 0 and os.pread(self._fd, 1, size - 1) != b"\n"
        data = ("\n" * torn + "".join(f"{codec.dumps(record)}\n" for record in records)).encode()
        try:
            while data:
                data = data[os.write(self._fd, data) :]
        except OSError:
            self._cut_to(size)
            raise
        os.utime(self._fd, (now.timestamp(), now.timestamp()))  # expiry goes by the scheduler's clock

    def _check_header(self) -> None:
        line = os.pread(self._fd, 4096, 0).partition(b"\n")[0]
        try:
            header = codec.loads(line.decode("utf-8-sig"))
            newer = header["version"] > VERSION if header["format"] == FORMAT else None
            self.parent = header.get("parent")
        except (ValueError, KeyError, TypeError):
            newer = None
        if newer is None:
            raise StoreError(f"{self.path} is not a wakeful transcript, or is damaged. Move it away.")
        if newer:
            raise StoreError(
                f"{self.path} has format {header['version']}, and this wakeful reads {VERSION}. Upgrade wakeful."
            )


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)
