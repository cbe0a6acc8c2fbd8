"""The rows for real runs on SQLite, and for what they cost the host."""

from .entrants import APS3, OURS, OURS_REAL
from .scale import Scaled
from .targets import Row, Target, faster
from .trials import Trial

REAL_RUN = (
    "A real run has an owner, who has ten series, a session of its own, a run budget and a 500-character prompt. "
    "Its agent reads the prompt, spends three times and gives an 800-character reply, which is stored as a report."
)


class RealRows(Scaled):
    def real_run(self) -> Row:
        count, box = 40_000, 30
        served = [
            Trial(
                OURS_REAL.but(f"wakeful serve, {target}", target=target),
                ("commands.serve", {"count": self._n(count), "box": box}),
                self._due(count),
            )
            for target in ("resume", "spawn")
        ]
        library = OURS_REAL.but("wakeful, library with no session store")
        return Row(
            f"{self._n(count):,} real runs due at once, against APScheduler's empty job",
            f"{REAL_RUN} `wakeful serve --agent MODULE:ATTRIBUTE` runs on SQLite in a process of its own, with its "
            "default settings, sessions and dashboard, on a free port and with its output going to a file. The clock "
            f"runs from the first claim until every outcome is stored, or for {box} seconds. APScheduler's job does "
            "nothing, and no outcome is stored.",
            ["rate", "cpu", "fired", "memory"],
            [*served, self._burst(library, count), self._burst(APS3, count)],
            [*(faster(trial.entrant, 2, APS3) for trial in served), faster(library, 2.5, APS3)],
        )

    def in_flight(self) -> Row:
        count, seconds = self._n(20_000), max(round(self._seconds(30)), 2)
        trials = [
            Trial(
                OURS_REAL.but(f"wakeful, garbage collector {label}"),
                ("in_flight.spending", {"count": count, "seconds": seconds, "tuned": tuned}),
                self._due(20_000),
            )
            for label, tuned in (("as Python sets it", False), ("as `serve` sets it", True))
        ]
        bounds = ("memory", "<", 300), ("stall_p99", "<", 20), ("in_flight", "≥", count)
        return Row(
            f"{count:,} runs in flight, each waiting {seconds} s and spending once a second",
            "The series are those of real runs, all due at once, and `max_concurrent_runs` lets all start. A run whose "
            "spend is slow leaves out the seconds that it has missed. Stalls are taken from the first claim to the "
            "last outcome, as in the stall row. It is run once.",
            [
                "memory",
                "stall_p99",
                "stall_worst",
                "spend_p50",
                "spend_p99",
                "spends_done",
                "spends_wanted",
                "in_flight",
            ],
            trials,
            [Target(trial.entrant.label, *bound) for trial in trials for bound in bounds],
            once=True,
        )

    def simulate(self) -> Row:
        count, days = self._n(1000), max(round(self._seconds(30)), 1)
        trials = [
            Trial(
                OURS.but(f"{OURS.label}, {label}"),
                ("commands.simulate", {"count": count, "days": days}),
                setup=("commands.hourly", {"count": count, "crons": crons}),
            )
            for label, crons in (("intervals", False), ("crons", True))
        ]
        return Row(
            f"`wakeful simulate` of {count:,} hourly series for {days} days",
            "The whole command, with starting Python. Each interval has a start of its own within the hour, and the "
            "crons are spread over its 60 minutes.",
            ["seconds", "runs"],
            trials,
            [Target(trial.entrant.label, "seconds", "≤", 5) for trial in trials],
        )
