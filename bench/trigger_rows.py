"""The rows for calendars and signals, which no peer is measured on."""

from .entrants import OURS, OURS_JSON, OURS_POSTGRES, OURS_TRIO
from .scale import Scaled
from .targets import Row, Target, faster, flat_cost
from .trials import Trial


class TriggerRows(Scaled):
    def calendars(self) -> Row:
        def trial(label: str, count: int, **options) -> Trial:
            size = {"count": self._n(count)}
            return Trial(
                OURS.but(f"{OURS.label}, {label}"), ("firing.burst", size), ("calendars.due", size | options)
            )

        crons = self._burst(OURS.but(f"{OURS.label}, crons"), 100_000, crons=True)
        shared = trial("calendars", 100_000)
        return Row(
            f"{self._n(100_000):,} calendar series due at once, against crons",
            "The crons are those of the cron row. The calendars have the same 1,000 times in 50 zones, and daily, "
            "weekly, monthly and yearly rules, some with INTERVAL or BYSETPOS, from starts up to 23 years old. The "
            "last line gives each series a start of its own.",
            ["rate", "fired"],
            [crons, shared, trial("calendars with their own starts", 20_000, own_starts=True)],
            [faster(shared.entrant, 0.8, crons.entrant)],
        )

    def signal_to_wake(self) -> Row:
        count = self._n(1000)
        work = "signalling.to_wake", {"count": count, "rate": 100, "seconds": self._seconds(5)}
        stock = "signalling.waiting", {"count": count, "by": "name"}
        return Row(
            "From a signal to its wake, at 100 signals a second",
            f"From the call of `signal` to the first line of the agent, in one process. {count:,} series wait, each "
            "on its own name. The signal and then the claim are synced to disk in between.",
            ["late_p99", "late_p50"],
            [Trial(entrant, work, stock) for entrant in (OURS, OURS_TRIO, OURS_JSON, OURS_POSTGRES)],
            [Target(entrant.label, "late_p99", "<", 20) for entrant in (OURS, OURS_TRIO)],
        )

    def _signal_cost(self, by: str, title: str) -> Row:
        def trial(count: int) -> Trial:
            waiting = {"count": count, "by": by}
            work = "signalling.cost", waiting | {"signals": self._n(1000)}
            return Trial(OURS.but(f"{OURS.label}, {count:,} waiting"), work, ("signalling.waiting", waiting))

        return flat_cost(
            title,
            "Each signal has an id and wakes one series, far in the store from the last. The figure is the process's "
            "CPU time for the signal and its run.",
            [[trial(self._n(1000)), trial(self._n(1_000_000))]],
        )

    def signal_names(self) -> Row:
        return self._signal_cost("name", "A signal among series that each wait on their own name")

    def signal_owners(self) -> Row:
        return self._signal_cost("owner", "A signal for one owner, among many who wait on its name")
