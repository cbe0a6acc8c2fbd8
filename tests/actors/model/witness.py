"""An agent and a monitor that misbehave at random, and note all that they see."""

import re
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

from wakeful import OverBudget, Result, RetryLater, WakefulError

STEP = 0.25


class Witness:
    def __init__(self, clock, rng):
        self.clock, self.rng = clock, rng
        self.calm = False
        self.faults = []
        self.alive = set()  # series and sessions that have a wake
        self.attempts = Counter()  # by key and attempt
        # By key: "ok", "failed", "later" or "cut", for each call of the agent.
        self.answers = defaultdict(list)
        self.times = []  # when the agent was called, and with what
        self.spent = Counter()  # by key
        self.signals = defaultdict(lambda: defaultdict(list))  # by series and key, what each call was given
        self.limits = {}  # by lane, with None for the default

    def died(self):
        self.alive = set()

    def took_task(self, entry):
        """Its text quotes the signals. It does not say which runs it follows, so those are only counted."""
        if (signals := re.findall(r"signal-\d+", entry.text)) and "A run of" not in entry.text:
            self.signals[entry.series_id][entry.key].append(tuple(signals))

    @contextmanager
    def _alone(self, wake, *holds):
        if wake.signals:
            given = tuple(signal.id if signal.outcome else signal.payload for signal in wake.signals)
            self.signals[wake.series_id][wake.key].append(given)
        alive = self.alive
        if clash := alive & set(holds):
            self.faults.append(f"{wake.key} overlaps another wake of {clash}")
        alive |= set(holds)
        try:
            yield
        finally:
            alive -= set(holds)

    async def _spend(self, wake):
        with suppress(WakefulError):
            with suppress(OverBudget):
                await wake.spend(usd=STEP)
            self.spent[wake.key] += STEP

    async def check(self, wake):
        with self._alone(wake, wake.series_id):
            if self.calm:
                return str(self.clock.now())
            if wake.metadata.get("dear"):
                await self._spend(wake)
            await self.clock.sleep(self.rng.choice([0, 0, 3]))
            if self.rng.random() < 0.1:
                raise OSError("the check broke")
            return self.rng.choice(["", "same", "same", str(self.clock.now())])

    async def __call__(self, wake):
        self.attempts[wake.key, wake.attempt] += 1
        self.times.append((self.clock.now(), wake))
        answers, rng = self.answers[wake.key], self.rng
        in_lane = sum(isinstance(each, tuple) and each[0] == wake.agent for each in self.alive)
        if in_lane >= (self.limits.get(wake.agent) or 100):
            self.faults.append(f"{wake.key} is past the limit of lane {wake.agent}")
        with self._alone(wake, wake.series_id, wake.session, (wake.agent, wake.key)):
            if not self.calm and rng.random() < 0.08:
                answers.append("later")
                raise RetryLater(rng.choice([1, 900, 9000]))
            answers.append("cut")
            position = len(answers) - 1
            for _ in range(0 if self.calm else rng.choice([0, 1, 1, 3])):
                await self._spend(wake)
            await self.clock.sleep(0 if self.calm else rng.choice([0, 0, 5, 100, 400, 1500, 5000]))
            failed = not self.calm and rng.random() < 0.3
            answers[position] = "failed" if failed else "ok"
            if wake.metadata.get("finite") and not failed and rng.random() < 0.2:
                return Result.done("done")
            return Result.failed("no") if failed else rng.choice([None, "news", "[SILENT]"])
