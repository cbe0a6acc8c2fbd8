"""What the end of a wake leaves in its session's transcript, wherever that is kept."""

from ..errors import Conflict
from ..state.runs import OK, SILENT, SKIPPED


def leaves_a_turn(outcome: str) -> bool:
    """A skipped wake started nothing and will come again. One that is `ok` with no reply may be a delivery."""
    return outcome not in (SILENT, SKIPPED)


def without_reply(outcome: str, *, detached: bool) -> str:
    """What stands in the place of a reply, so that roles alternate."""
    if outcome == OK:
        return "[No reply yet: the work goes on.]" if detached else "[No reply.]"
    return f"[No reply: the run ended as {outcome}.]"


def in_turn_error(session: str, key: str | None) -> Conflict:
    """For a message of the host's that would come between a wake and its reply."""
    return Conflict(
        f"Session {session!r} is in the turn of run {key}, whose wake and reply are recorded "
        "for it. To wait for that turn, append inside `async with scheduler.turn(session)`."
    )
