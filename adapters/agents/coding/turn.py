"""One start of a program: what it is asked to do, and the methods that its own file fills in."""

import signal
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import Factory, frozen

from .mounting import McpServer
from .news import News

Event = dict[str, Any]


@frozen(kw_only=True)
class Job:
    prompt: str
    command: Sequence[str]  # what starts the program
    flags: Sequence[str]  # the user's own: all that follows the program's name in the command
    cwd: str
    model: str | None
    # Which of edit, execute, fetch and other it may do besides read. None if nobody has said: it may then only read,
    # unless the user's own flags set its permissions.
    allow: frozenset[str] | None
    conversation: str | None  # the one to resume
    usd_left: float | None
    tool: McpServer | None  # the `schedule` tool, which is always permitted
    fenced: bool  # it is a scout's
    env: Mapping[str, str]  # the host's environment, with what the agent was given
    folder: Path  # private, for files that the program is to read or write; it is removed afterwards

    @property
    def home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home())

    def may(self, kind: str) -> bool:
        return kind in (self.allow or ())


@frozen(kw_only=True)
class Start:
    arguments: Sequence[str]  # all that follows the program's name
    env: Mapping[str, str] = Factory(dict)  # to add
    # The whole input, after which it is closed. Or JSON messages, after which it stays open for `Send`.
    input: str | Sequence[Mapping[str, Any]] = ""
    stop_signal: signal.Signals = signal.SIGTERM
    # What it needs as a scout. Folders in `writable` are made if they are missing.
    writable: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    keep_env: Sequence[str] = ()  # names, with * for any characters


class Turn(ABC):
    """Its methods run on the event loop, so they only parse and read what is new in local files.

    Output that makes one raise `LookupError`, `TypeError`, `ValueError` or `AttributeError` counts as not understood.
    """

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def start(self) -> Start: ...

    @abstractmethod
    def read(self, event: Event) -> Iterable[News]:
        """For each line of stdout that is a JSON object."""

    @abstractmethod
    def by_hand(self, conversation: str) -> Sequence[str]:
        """The arguments with which a person opens the conversation."""

    def by_hand_env(self) -> Mapping[str, str]:
        """The variables that this needs."""
        return {}

    def read_stderr(self, line: str) -> Iterable[News]:
        """For each line of stderr, which is logged in any case."""
        return ()

    def poll(self) -> Iterable[News]:
        """Many times a second, and once more when the program has ended."""
        return ()

    def ended(self, status: int) -> Iterable[News]:
        """Last of all, unless it was stopped from here."""
        return ()
