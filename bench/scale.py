"""Shrinks a row's counts and times, to try the harness out."""

from .entrants import Entrant
from .lab import Step
from .trials import Trial


class Scaled:
    def __init__(self, scale: float) -> None:
        self._scale = scale

    def _n(self, count: int) -> int:
        return max(round(count * self._scale), min(count, 60))

    def _seconds(self, seconds: float) -> float:
        return max(seconds * self._scale, min(seconds, 0.5))

    def _due(self, count: int, *, crons: bool = False) -> Step:
        return "seeding.due", {"count": self._n(count), "crons": crons}

    def _burst(self, entrant: Entrant, count: int, *, crons: bool = False, **more) -> Trial:
        work = ("firing.burst", {"count": self._n(count), **more})
        return Trial(entrant, work, self._due(count, crons=crons))
