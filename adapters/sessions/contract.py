"""What the scheduler needs from a session store, as tests that its author can inherit."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio

from ...actors.api.scheduler import Scheduler, crash
from ...actors.virtual_clock import VirtualClock
from ...kernel.errors import SessionBusy
from ...kernel.model.erasure import Erasure
from ...kernel.model.schedule import Schedule, Target
from ...kernel.model.snapshots import Outcome
from ...kernel.model.wake import Result, Wake
from ...kernel.ports import SessionState, SessionStore
from ...kernel.time.triggers import Every
from ..hosting.opening import open_scheduler

Check = Callable[[Any, SessionStore, Path], Awaitable[None]]

CHILD = "child_1"


def _test(check: Check) -> Callable[["SessionContract"], None]:
    """A plain method with a loop, a folder and a store of its own, so that any test runner can call it."""

    def test(self: "SessionContract") -> None:
        async def main(folder: Path) -> None:
            (folder / "sessions").mkdir()
            await check(self, await self.make_store(folder / "sessions"), folder)

        with tempfile.TemporaryDirectory() as folder:
            anyio.run(main, Path(folder), backend=self.backend)

    test.__name__ = check.__name__
    return test


def _expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: found {found!r}, expected {wanted!r}")


def _wake(session: str, target: Target = Target.RESUME, seq: int = 1) -> Wake:
    return Wake("recur_0123456789abcdef", f"recur_0123456789abcdef:{seq}", "Check", session, target=target)


class SessionContract(ABC):
    """Subclass it under a name that starts with `Test`, and fill in the first three methods."""

    backend = "asyncio"

    @abstractmethod
    async def make_store(self, folder: Path) -> SessionStore:
        """A store on `folder`. Given the same folder again, it is that store after a restart."""

    @abstractmethod
    async def put(self, store: Any, session: str, state: SessionState) -> None:
        """Brings a session into `state`, as the host's own code or a failure would."""

    @abstractmethod
    async def start_turn(self, store: Any, session: str) -> Callable[[], Awaitable[object]]:
        """Starts someone else's turn in a session, and returns what ends it."""

    @_test
    async def test_an_unknown_session_is_gone(self, store: SessionStore, folder: Path) -> None:
        for _ in range(2):  # asking does not create it
            _expect(await store.state("nobody"), SessionState.GONE, "an unknown session")

    @_test
    async def test_each_state_is_told_and_survives_a_restart(self, store: SessionStore, folder: Path) -> None:
        for state in SessionState:
            await self.put(store, f"session_{state}", SessionState.LIVE)
            await self.put(store, f"session_{state}", state)
        for reader in (store, await self.make_store(folder / "sessions")):
            for state in SessionState:
                _expect(await reader.state(f"session_{state}"), state, f"a session that is {state}")

    @_test
    async def test_a_wake_waits_for_a_turn_in_that_session_only(
        self, store: SessionStore, folder: Path
    ) -> None:
        end_turn = await self.start_turn(store, "ops")
        try:
            await _take_turn(store, _wake("other"))
            try:
                await _take_turn(store, _wake("ops"))
            except SessionBusy:
                pass
            else:
                raise AssertionError("begin must raise SessionBusy during someone else's turn")
        finally:
            await end_turn()
        await _take_turn(store, _wake("ops"))

    @_test
    async def test_a_turn_ends_however_its_run_went(self, store: SessionStore, folder: Path) -> None:
        for seq, outcome in enumerate([*sorted(set(Outcome) - {Outcome.RUNNING}), Outcome.OK]):
            await _take_turn(store, _wake("ops", seq=seq), outcome)

    @_test
    async def test_a_spawned_session_is_not_live_after_its_run(
        self, store: SessionStore, folder: Path
    ) -> None:
        wake = _wake("recur_0123456789abcdef-1", Target.SPAWN)
        await _take_turn(store, wake)
        _expect(await store.state(wake.session) == SessionState.LIVE, False, "live after its run")

    @_test
    async def test_a_name_is_never_a_path(self, store: SessionStore, folder: Path) -> None:
        await self.put(store, "ops", SessionState.LIVE)
        for name in (
            "./ops",
            "x/../ops",
            "../sessions/ops",
            "../../outside",
            str(folder / "x"),
            "..",
            "é" * 200,
        ):
            _expect(await store.state(name), SessionState.GONE, f"the session {name!r}")
            await _take_turn(store, _wake(name))
        _expect([path.name for path in folder.iterdir()], ["sessions"], "what is beside the store")

    @_test
    async def test_the_lease_is_held_until_the_child_closes_crashes_or_goes(
        self, store: SessionStore, folder: Path
    ) -> None:
        for state in (SessionState.CLOSED, SessionState.CRASHED, SessionState.GONE):
            clock = VirtualClock(patience=30)
            async with self._scheduler(store, folder / f"{state}.db", clock) as scheduler:
                await scheduler.add(Schedule(Every("1h"), "Work"))
                await clock.advance("150m")
                _expect(await _outcomes(scheduler), ["ok", "skipped"], "runs while the child is live")
                await self.put(store, CHILD, state)
                await clock.advance("1h")
                _expect(await _outcomes(scheduler), ["ok", "skipped", "ok"], f"runs once it is {state}")

    @_test
    async def test_the_lease_on_a_live_child_goes_stale(self, store: SessionStore, folder: Path) -> None:
        clock = VirtualClock(patience=30)
        async with self._scheduler(store, folder / "schedules.db", clock) as scheduler:
            await scheduler.add(Schedule(Every("1h"), "Work"))
            await clock.advance("239m")
            _expect(await _outcomes(scheduler), ["ok", "skipped"], "runs within three periods")
            await clock.advance("62m")
            _expect((await _outcomes(scheduler))[:3], ["ok", "skipped", "ok"], "runs after three periods")

    @_test
    async def test_the_lease_outlives_the_scheduler(self, store: SessionStore, folder: Path) -> None:
        clock = VirtualClock(patience=30)
        async with self._scheduler(store, folder / "schedules.db", clock) as scheduler:
            await scheduler.add(Schedule(Every("1h"), "Work"))
            await clock.advance("90m")
            await crash(scheduler)
        store = await self.make_store(folder / "sessions")
        async with self._scheduler(store, folder / "schedules.db", clock) as scheduler:
            await clock.advance("1h")
            _expect(await _outcomes(scheduler), ["ok", "skipped"], "runs after a restart")
            await self.put(store, CHILD, SessionState.CLOSED)
            await clock.advance("1h")
            _expect(await _outcomes(scheduler), ["ok", "skipped", "ok"], "runs once the child has closed")

    @_test
    async def test_if_it_erases_it_takes_one_owners_sessions_and_no_others(
        self, store: Any, folder: Path
    ) -> None:
        if not hasattr(store, "erase"):
            return
        wakes = {owner: _wakes_of(owner) for owner in ("user-1", "user-2")}
        for wake in (*wakes["user-1"], *wakes["user-2"]):
            await _take_turn(store, wake)
        before = [await store.state(wake.session) for wake in wakes["user-2"]]
        for _ in range(2):
            await store.erase(_ERASURE)
        restarted: Any = await self.make_store(folder / "sessions")
        _expect(restarted.place, store.place, "its place after a restart")
        await _expect_erased(restarted, wakes["user-1"], folder)
        _expect(
            [await restarted.state(wake.session) for wake in wakes["user-2"]], before, "another's sessions"
        )

    @_test
    async def test_if_it_erases_the_end_of_a_turn_brings_nothing_back(self, store: Any, folder: Path) -> None:
        if not hasattr(store, "erase"):
            return
        for wake in (wakes := _wakes_of("user-1")):
            wake.session = await store.begin(wake) or wake.session
        await store.erase(_ERASURE)
        for wake in wakes:
            await store.end(wake, Outcome.OK, "Done for user-1.", detached=False)
        await _expect_erased(store, wakes, folder)

    def _scheduler(self, store: SessionStore, path: Path, clock: VirtualClock) -> Any:
        async def agent(wake: Wake) -> Result:
            await self.put(store, CHILD, SessionState.LIVE)
            return Result.detached(CHILD)

        return open_scheduler(path, agent, sessions=store, clock=clock)


async def _take_turn(store: SessionStore, wake: Wake, outcome: Outcome = Outcome.OK) -> None:
    wake.session = await store.begin(wake) or wake.session
    await store.end(wake, outcome, "Done." if outcome is Outcome.OK else None, detached=False)


_ERASURE = Erasure(owner="user-1", sessions=["user-1.chat", "unknown"], series=["recur_user-1"])


def _wakes_of(owner: str) -> list[Wake]:
    """One in a named session, and one in a session that it spawns."""
    series = f"recur_{owner}"
    return [
        Wake(series, f"{series}:{seq}", f"Check for {owner}", session, target=target, owner=owner)
        for seq, session, target in ((1, f"{owner}.chat", Target.RESUME), (2, f"{series}-2", Target.SPAWN))
    ]


async def _expect_erased(store: SessionStore, wakes: list[Wake], folder: Path) -> None:
    for wake in wakes:
        _expect(await store.state(wake.session), SessionState.GONE, f"the erased session {wake.session!r}")
    left = [path.name for path in folder.rglob("*") if path.is_file() and b"user-1" in path.read_bytes()]
    _expect(left, [], "the files that name the erased owner")


async def _outcomes(scheduler: Scheduler) -> list[str]:
    return [str(run.outcome) for run in reversed(await scheduler.runs())]
