"""The raw figures, saved after every trial so that a run can be taken up again."""

import json
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from .trials import Figures, Trial


class Summary(NamedTuple):
    median: float
    least: float
    most: float


class Results:
    """Trials are told apart by all that they do, so rows that share a trial share its figures."""

    def __init__(self, path: Path) -> None:
        self._path = path
        saved = json.loads(path.read_text()) if path.exists() else {"facts": {}, "trials": []}
        self.facts: dict[str, str] = saved["facts"]
        self._trials = {json.dumps(each["trial"]): each for each in saved["trials"]}

    def _entry(self, trial: Trial) -> dict:
        about = asdict(trial)
        return self._trials.setdefault(json.dumps(about), {"trial": about, "takes": [], "error": None})

    def takes(self, trial: Trial) -> list[Figures]:
        return self._entry(trial)["takes"]

    def error(self, trial: Trial) -> str | None:
        return self._entry(trial)["error"]

    def summary(self, trial: Trial, figure: str) -> Summary | None:
        values = [take[figure] for take in self.takes(trial) if figure in take]
        return Summary(median(values), min(values), max(values)) if values else None

    def add(self, trial: Trial, figures: Figures | None, error: str | None = None) -> None:
        self.takes(trial).extend([] if figures is None else [figures])
        self._entry(trial)["error"] = error
        self.save()

    def forget(self, trial: Trial) -> None:
        self._entry(trial).update(takes=[], error=None)

    def save(self) -> None:
        trials = [each for each in self._trials.values() if each["takes"] or each["error"]]
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps({"facts": self.facts, "trials": trials}, indent=1))
        draft.replace(self._path)
