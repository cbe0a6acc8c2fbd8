"""The ways in which one set of figures is taken."""

import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

from .entrants import Entrant
from .lab import Lab, Step

Figures = dict[str, float]

ON_TIME_MS = 100
LOWEST_RATE = 10
PRECISION = 1.11


@dataclass(frozen=True)
class Trial:
    """Runs `work` in a fresh process, on a fresh store that `stock` and then `setup` have filled."""

    entrant: Entrant
    work: Step
    stock: Step | None = None
    setup: Step | None = None

    def take(self, lab: Lab, earlier: list[Figures]) -> Figures:
        with lab.store(self.entrant, self.stock) as where:
            if self.setup:
                lab.run(self.entrant, where, self.setup)
            return lab.run(self.entrant, where, self.work)


@dataclass(frozen=True)
class KillTrial(Trial):
    """`work` runs after a process that killed itself halfway through."""

    def take(self, lab: Lab, earlier: list[Figures]) -> Figures:
        with lab.store(self.entrant, self.stock) as where, tempfile.NamedTemporaryFile() as effects:
            shared = {"count": self.work[1]["count"], "effects": effects.name}
            victim = lab.start(self.entrant, where, ("crashing.until_killed", shared))
            _, errors = victim.communicate()
            if victim.returncode != -signal.SIGKILL:
                raise RuntimeError(
                    f"it ended with {victim.returncode} before it was killed: {errors[-3000:]}"
                )
            time.sleep(self.entrant.options.get("lease", 0))
            return lab.run(self.entrant, where, (self.work[0], self.work[1] | shared))


@dataclass(frozen=True)
class SteadySearch(Trial):
    """The highest rate at which `work` is punctual. It starts from the last search's, or the rate in `work`."""

    def take(self, lab: Lab, earlier: list[Figures]) -> Figures:
        name, arguments = self.work

        def punctual(rate: float) -> bool:
            trial = Trial(self.entrant, (name, arguments | {"rate": rate}), self.stock)
            return trial.take(lab, [])["late_p99"] < ON_TIME_MS

        start, step = (earlier[-1]["rate"], 1.1) if earlier else (arguments["rate"], 1.22)
        return {"rate": highest(punctual, max(start, LOWEST_RATE), step, arguments["most"])}


def highest(passes: Callable[[float], bool], rate: float, step: float, most: float) -> float:
    """The highest rate that was seen to pass, within PRECISION of one that failed; 0 if none passes."""
    passed, failed, rate = 0.0, 0.0, min(rate, most)
    while rate >= LOWEST_RATE:
        if passes(rate):
            passed = rate
        else:
            failed = rate
        if passed >= most or (passed and failed and failed / passed <= PRECISION):
            break
        rate = sqrt(passed * failed) or (min(rate * step, most) if passed else rate / step)
        step = min(step * step, 2)
    return passed
