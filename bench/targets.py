"""What a row of the benchmark is, and the targets that it can have."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .entrants import Entrant
from .trials import Trial


class Target(NamedTuple):
    """A bound on one line's figure, or on its ratio to the best of the lines in `against`."""

    line: str
    figure: str
    sign: str  # "≥", "≤" or "<"
    bound: float
    against: tuple[str, ...] = ()


@dataclass(frozen=True)
class Row:
    title: str
    method: str
    figures: list[str]  # the first is plotted; none means whatever the trials give
    trials: list[Trial]
    targets: list[Target] = field(default_factory=list)
    once: bool = False  # its trials take their own medians

    @property
    def lines(self) -> dict[str, Trial]:
        return {trial.entrant.label: trial for trial in self.trials}


def faster(ours: Entrant, times: float, *peers: Entrant) -> Target:
    return Target(ours.label, "rate", "≥", times, tuple(peer.label for peer in peers))


def flat_cost(title: str, method: str, pairs: list[list[Trial]]) -> Row:
    """The second of each pair is to cost little more than the first."""
    targets = [Target(many.entrant.label, "cost", "≤", 1.3, (few.entrant.label,)) for few, many in pairs]
    return Row(title, method, ["cost"], [trial for pair in pairs for trial in pair], targets)
