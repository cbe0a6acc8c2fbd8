"""Who is asking, and of which store."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal, TypeVar

import anyio
from attrs import define

from ...kernel.errors import Conflict, InvalidInput, NotFound
from ...kernel.time import units
from ..files.places import data_folder
from ..hosting.opening import open_scheduler
from ..stores import store_at
from .caller import Caller
from .terminal import remark

T = TypeVar("T")

MEMORY = ":memory:"


def default_tz() -> str:
    try:
        return units.zone(os.environ.get("WAKEFUL_TZ") or "UTC").key
    except InvalidInput as error:
        raise InvalidInput("WAKEFUL_TZ", error.problem) from None


@define
class Invocation:
    given_store: str | None = None

    @property
    def key(self) -> str | None:
        """The run that this command was started from. The caller is then an agent, not the operator."""
        return os.environ.get("WAKEFUL_KEY") or None

    @property
    def location(self) -> str:
        if self.given_store is not None:
            return self.given_store
        return os.environ.get("WAKEFUL_STORE") or str(data_folder() / "schedules.db")

    @property
    def name(self) -> str:
        """The location as it may be shown: with no password."""
        return store_at(self.location).name

    @property
    def path(self) -> Path | None:
        """The store's file, if it is of a kind that has one."""
        path: Path | None = getattr(store_at(self.location), "path", None)
        return path

    @property
    def missing(self) -> bool:
        exists = getattr(self.path or store_at(self.location), "exists", None)
        return exists is not None and not exists()

    def beside(self, name: str) -> Path:
        """Where a folder that goes with the store is, unless another is named."""
        path = self.path
        return path.with_name(f"{path.name}.{name}") if path else data_folder() / name

    def require_store(self) -> None:
        if self.missing:
            raise NotFound(f"There is no store at {self.name}. Check --store or WAKEFUL_STORE.")

    def operator_only(self, action: str) -> None:
        if self.key:
            raise Conflict(f"A scheduled run cannot {action} (WAKEFUL_KEY is set). Ask the operator.")

    def run(
        self,
        work: Callable[[Caller], Awaitable[T]],
        *,
        if_missing: Literal["empty", "refuse", "create"] = "refuse",
    ) -> T:
        """Runs `work` on the store, firing nothing. A new store is made only for work that will succeed."""
        if self.missing:
            if if_missing == "refuse" or self.key:
                self.require_store()
            if if_missing == "empty":
                remark(f"There is no store at {self.name} yet.")
                return anyio.run(self._run, MEMORY, work)
            anyio.run(self._run, MEMORY, work)
        return anyio.run(self._run, self.location, work)

    async def _run(self, location: str, work: Callable[[Caller], Awaitable[T]]) -> T:
        async with open_scheduler(location) as scheduler:
            if not self.key or (run := await scheduler.enclosing_run(self.key)) is None:
                return await work(Caller(scheduler))
            return await work(Caller.inside(scheduler, run))
