"""Putting a wake and its reply into the store's transcripts, in the commit that ends its attempt."""

from ...kernel import codec
from ...kernel.rules import transcribing
from ...kernel.rules.results import Ending
from ...kernel.state import notes
from ...kernel.state.notes import LiveSession
from ...kernel.state.runs import CRASHED, SKIPPED, RunState
from ...kernel.state.series import DESTROYED, SeriesState
from ...kernel.state.showing_runs import wake_of
from ...kernel.state.transcripts import StoredTurn, looks_spawned
from .work import UnitOfWork


def record(work: UnitOfWork, series: SeriesState, run: RunState, ending: Ending, at: int) -> None:
    session, prompt = run.session, ending.prompt
    run.transcribed = False
    if prompt is None and ending.outcome == CRASHED:  # what was quoted in it died with its process
        prompt = wake_of(series, run).prompt
    if prompt is None or session is None or (series.status == DESTROYED and not run.resumed):
        return
    if detached := ending.child == session:
        _keep_open(work, session, run)
    elif not run.resumed and ending.outcome not in (CRASHED, SKIPPED):
        work.notes.drop(notes.LIVE_SESSION, session)  # a spawned session ends with its run
    if run.resumed and looks_spawned(session):
        work.transcripts.keep_for_good(session)
    if transcribing.leaves_a_turn(ending.outcome):
        reply = ending.reply or transcribing.without_reply(ending.outcome, detached=detached)
        turn = StoredTurn(
            codec.storable(prompt, len(prompt)), reply, run.started, series.key(run), ending.outcome
        )
        if run.resumed:
            work.transcripts.add(session, turn, at)
        else:
            work.transcripts.add(session, turn, at, series.n, run.ordinal)


def _keep_open(work: UnitOfWork, session: str, run: RunState) -> None:
    """An old mark is renewed, so that it does not expire too soon. A quick child may have closed the session."""
    if (mark := work.notes.get(notes.LIVE_SESSION, session)) is not None:
        work.transcripts.keep_open(session, mark.value)
    elif (closed := work.notes.get(notes.CLOSED_SESSION, session)) is None or closed.at < run.started:
        work.transcripts.keep_open(session, LiveSession())
