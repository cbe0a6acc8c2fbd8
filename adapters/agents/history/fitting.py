"""Finds a history that the provider accepts: the whole, else its text alone, else less and less of that.

Only what the model is given changes, and never what is stored, so an error that was wrongly blamed on the history
loses nothing. A rejected request is not billed.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

from attrs import evolve, frozen

from ....actors.host import log
from ...sessions.choosing import LEAST_CHARS, Limits, M, Turn, choose, size_of
from ..bridge import on_host
from ..outages import rejects_history
from .progress import Progress

T = TypeVar("T")

DIVISORS = (2, 4, 16)  # of a rejected history's size, in the order that they are tried
TURNS_REMEMBERED = 100  # after which the whole history is tried again
TURNS_REMEMBERED_AFTER_FAILURE = 1000
MOST_SESSIONS = 10_000  # whose fit is remembered
NEVER_TOO_LONG = 16_000  # characters of history that are not blamed when a request overflows in mid-turn


@frozen
class Fit:
    """How to cut down a session's history, which is given as plain text."""

    chars: int | None = None  # for the history and the prompt together
    barred: frozenset[Turn[Any]] = frozenset()
    uses: int = 0
    cost_a_turn: bool = False  # it was learned from a turn that failed, so it is not given up as soon

    @property
    def lifetime(self) -> int:
        return TURNS_REMEMBERED_AFTER_FAILURE if self.cost_a_turn else TURNS_REMEMBERED

    def applied(self, turns: Sequence[Turn[M]], prompt: str) -> list[Turn[M]]:
        plain = [turn.as_plain() for turn in turns if turn not in self.barred]
        if self.chars is None:
            return plain
        room = self.chars - len(prompt)
        return choose(plain, Limits(len(plain), room)) if room >= LEAST_CHARS else []


class Fitting:
    """Remembers what worked in each session, for as long as the process lives."""

    def __init__(self) -> None:
        self._fits: dict[str, Fit] = {}

    def next_history(self, session: str, turns: Sequence[Turn[M]]) -> list[Turn[M]]:
        fit = self._fits.get(session)
        return list(turns) if fit is None else fit.applied(turns, "")

    def forget(self, session: str) -> None:
        self._fits.pop(session, None)

    async def run(
        self, progress: Progress, turns: Sequence[Turn[M]], attempt: Callable[[list[Turn[M]]], Awaitable[T]]
    ) -> T:
        """Calls `attempt` again, with less of `turns`, if the provider rejects them before anything has happened."""
        known = self._fits.get(progress.session)
        attempts = _attempts(turns, progress.prompt, known)
        fit, given = next(attempts)
        while True:
            try:
                return await attempt(given)
            except Exception as error:
                if not given or not rejects_history(error):
                    raise
                if progress.started:
                    fit = _after_late_rejection(fit, given, progress.prompt)
                    raise
                log.info("The provider rejected the history of session %r: %s", progress.session, error)
                fit, given = next(attempts)
            finally:
                if progress.started:  # so the provider took this history
                    self._remember(progress.session, fit)
                    await _tell(progress, len(turns) - len(given), len(turns), is_news=fit != known)

    def _remember(self, session: str, fit: Fit | None) -> None:
        self.forget(session)
        if fit is not None and fit.uses + 1 < fit.lifetime:
            self._fits[session] = evolve(fit, uses=fit.uses + 1)
        if len(self._fits) > MOST_SESSIONS:
            self.forget(next(iter(self._fits)))


def _attempts(
    turns: Sequence[Turn[M]], prompt: str, known: Fit | None
) -> Iterator[tuple[Fit | None, list[Turn[M]]]]:
    """Each history to try, down to an empty one, with the fit to remember if it is accepted."""
    if known is None:
        yield None, list(turns)
    fit = known or Fit()
    rejected = fit.applied(turns, prompt)
    yield fit, rejected
    size = size_of(rejected)
    for divisor in DIVISORS:
        shorter = Fit(size // divisor + len(prompt), fit.barred)
        if given := shorter.applied(turns, prompt):
            yield shorter, given
            rejected = given
    if len(prompt) > max(size_of(rejected), LEAST_CHARS):  # this prompt left no room, and the next may
        yield known, []
    else:  # so little is not too long, and it is something in these turns that the provider will not take
        yield Fit(fit.chars, fit.barred.union(rejected).intersection(turns)), []


def _after_late_rejection(fit: Fit | None, given: list[Turn[M]], prompt: str) -> Fit:
    """This turn cannot be tried again, but the next can be left more room for its tools' results."""
    fit, size = fit or Fit(), size_of(given)
    chars = size // 2 + len(prompt) if size > NEVER_TOO_LONG else fit.chars
    return Fit(chars, fit.barred, cost_a_turn=True)


async def _tell(progress: Progress, left_out: int, of: int, *, is_news: bool) -> None:
    text = f"the provider rejected the whole history, so {left_out} of its {of} turns were left out"

    async def tell() -> None:
        if progress.wake is not None:
            progress.wake.remark(text)
        elif is_news:
            log.warning("In session %r %s", progress.session, text)

    if left_out:
        await on_host(tell)
