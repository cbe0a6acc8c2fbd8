"""Errors, split by whose move it is: the caller's, the store's or the agent's."""

from collections.abc import Iterable


class WakefulError(Exception):
    """The base of every error that wakeful raises on purpose."""


class InvalidInput(WakefulError, ValueError):
    """A value was refused and nothing changed. `field` names it."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


class NotFound(WakefulError, LookupError):
    """No such series or inbox entry."""


class Conflict(WakefulError):
    """The request is well formed, but the present state does not allow it."""


class StoreError(WakefulError):
    """The store cannot be used: it is damaged, of a newer format, or not a store at all."""


class StoreUnavailable(StoreError):
    """The store is locked, full or out of reach. Nothing was written, and a later try may work."""


class TryAgain(StoreUnavailable):
    """The transaction was rolled back by a deadlock or a dropped connection, and can be redone at once."""


class CommitUnknown(StoreUnavailable):
    """A commit was sent and not confirmed, so it may or may not have been applied."""


class OverBudget(WakefulError):
    """Raised by `Wake.spend` when the run must stop. The spend was booked all the same."""


class RunEnded(OverBudget):
    """Raised by `Wake.spend` when the run is already over or was interrupted."""


class AgentFailed(WakefulError):
    """Raised by an agent or monitor to fail its run with this message and no traceback in the log.

    With `spent_nothing`, the attempt is known to have cost no more than it reported, so nothing is estimated.
    """

    def __init__(self, *reason: object, spent_nothing: bool = False) -> None:
        super().__init__(*reason)
        self.spent_nothing = spent_nothing


class Undeliverable(WakefulError):
    """Raised by a receiver that will never take this entry. It stays in the inbox, and those behind it go on."""


class SessionBusy(WakefulError):
    """Raised by `SessionStore.begin` when a turn is in progress. The wake waits and holds no slot."""


def shown(value: object) -> str:
    """A value as an error message quotes it: escaped and short."""
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    text = repr(value[:80] if isinstance(value, str) else value)
    return text if len(text) <= 70 else text[:67] + "..."


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing."""
    import difflib

    near = difflib.get_close_matches(word[:100], list(choices), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""
