import os
from functools import partial

import anyio
import pytest

from tests.adapters.sessions.jcode_home import dead_pid, save, stream
from wakeful import Outcome, SessionState, Wake
from wakeful.adapters.sessions.contract import SessionContract
from wakeful.adapters.sessions.jcode import JcodeSessions
from wakeful.adapters.sessions.transcripts import Transcripts


class TestTranscripts(SessionContract):
    async def make_store(self, folder):
        return Transcripts(folder)

    async def put(self, store, session, state):
        if state is SessionState.GONE:
            store.path(session).unlink()
        elif state is SessionState.CLOSED:
            await store.close(session)
        else:
            await store.keep_open(session, pid=os.getpid() if state is SessionState.LIVE else dead_pid())

    async def start_turn(self, store, session):
        other, wake = Transcripts(store.folder), Wake("recur_2", "recur_2:1", "Other work", session)
        await other.begin(wake)
        return partial(other.end, wake, Outcome.OK, "Done.", detached=False)


class TestJcodeSessions(SessionContract):
    async def make_store(self, folder):
        return JcodeSessions(folder)

    async def put(self, store, session, state):
        path = save(
            store.home,
            session,
            status="Closed" if state is SessionState.CLOSED else "Active",
            last_pid=dead_pid() if state is SessionState.CRASHED else os.getpid(),
        )
        if state is SessionState.GONE:
            path.unlink()

    async def start_turn(self, store, session):
        return anyio.Path(stream(store.home, session, os.getpid())).unlink


class TestTranscriptsOnTrio(TestTranscripts):
    backend = "trio"


class TestJcodeSessionsOnTrio(TestJcodeSessions):
    backend = "trio"


def test_the_contract_fails_a_store_that_never_sees_a_live_child():
    class Blind(JcodeSessions):
        async def state(self, session):
            return SessionState.CLOSED

    class Contract(TestJcodeSessions):
        async def make_store(self, folder):
            return Blind(folder)

    with pytest.raises(AssertionError, match="runs while the child is live"):
        Contract().test_the_lease_is_held_until_the_child_closes_crashes_or_goes()


def test_the_contract_fails_a_store_that_leaves_spawned_sessions():
    class Careless(Transcripts):
        async def erase(self, erasure):
            for session in erasure.sessions:
                await self.forget(session)

    class Contract(TestTranscripts):
        async def make_store(self, folder):
            return Careless(folder)

    with pytest.raises(AssertionError, match="the erased session 'recur_user-1-2'"):
        Contract().test_if_it_erases_it_takes_one_owners_sessions_and_no_others()
