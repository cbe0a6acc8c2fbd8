"""Every row of the benchmark: what is measured, on whom, and what wakeful is meant to reach."""

from .entrants import (
    APS3,
    APS3_MEMORY,
    APS4,
    DBOS,
    DOCKET,
    OURS,
    OURS_JSON,
    OURS_POSTGRES,
    OURS_REAL,
    OURS_TRIO,
    Entrant,
)
from .postgres_rows import PostgresRows
from .real_rows import REAL_RUN, RealRows
from .targets import Row, Target, faster, flat_cost
from .trials import KillTrial, SteadySearch, Trial
from .trigger_rows import TriggerRows
from .width_rows import WidthRows


class Rows(RealRows, PostgresRows, TriggerRows, WidthRows):
    """Each public method gives a row."""

    def all(self) -> dict[str, Row]:
        methods = vars(RealRows) | vars(PostgresRows) | vars(Rows) | vars(TriggerRows) | vars(WidthRows)
        return {name.replace("_", "-"): make(self) for name, make in methods.items() if _is_row(name)}

    def burst_100k(self) -> Row:
        whole = [self._burst(entrant, 100_000) for entrant in (OURS, OURS_TRIO, OURS_JSON, APS3, APS3_MEMORY)]
        slow = [
            self._burst(entrant, count, box=8)
            for entrant, count in ((APS4, 1000), (DBOS, 2000), (DOCKET, 5000))
        ]
        peers = APS3, APS4, DBOS, DOCKET
        return Row(
            f"{self._n(100_000):,} interval series due at once",
            "The clock runs from when the store is open until every job has run and all that the scheduler stores "
            "about it is stored. Jobs do nothing. The slow peers get a smaller burst and 8 seconds, and their rate "
            "is taken over that. DBOS is already running when its crons fall due.",
            ["rate", "cpu", "fired", "memory"],
            whole + slow,
            [faster(OURS, 6, *peers), faster(OURS_TRIO, 5, *peers), faster(OURS_JSON, 4, *peers)],
        )

    def burst_10k(self) -> Row:
        trials = [self._burst(entrant, 10_000) for entrant in (OURS, OURS_TRIO, APS3, APS3_MEMORY)]
        title = f"{self._n(10_000):,} interval series due at once"
        return Row(title, "Timed as the larger burst is.", ["rate"], trials, [faster(OURS, 3, APS3)])

    def crons(self) -> Row:
        return Row(
            f"{self._n(100_000):,} cron series due at once",
            "1,000 different daily crons, spread over 50 zones, after a day of downtime.",
            ["rate", "fired"],
            [self._burst(OURS, 100_000, crons=True), self._burst(APS3, 20_000, crons=True)],
            [faster(OURS, 4, APS3)],
        )

    def release(self) -> Row:
        sizes = {OURS.label: 100_000, OURS_JSON.label: 50_000, OURS_POSTGRES.label: 50_000}
        entrants = OURS, OURS_JSON, OURS_POSTGRES, OURS_REAL
        return Row(
            "Due at once, against the last release",
            f"Timed as the bursts are. {REAL_RUN}",
            ["rate"],
            [
                self._burst(each, sizes.get(now.label, 20_000))
                for now in entrants
                for each in (now, now.released())
            ],
            [faster(entrant, 1, entrant.released()) for entrant in entrants],
        )

    def fairness(self) -> Row:
        count = self._n(50_000)
        return Row(
            f"One series of a second owner, behind {count:,} of the first",
            "Runs take 10 ms. Once a hundredth of them have started, the second owner adds a series that is due. Runs "
            "ahead are those that start between that commit and its own start.",
            ["runs_ahead", "waited"],
            [
                Trial(entrant, ("sharing.second_owner", {"count": count}))
                for entrant in (OURS, OURS.released(), OURS_POSTGRES)
            ],
            [Target(entrant.label, "runs_ahead", "≤", 0) for entrant in (OURS, OURS_POSTGRES)],
        )

    def waiting(self) -> Row:
        def trial(entrant: Entrant, label: str, count: int) -> Trial:
            return Trial(
                entrant.but(f"{entrant.label}, {label}"), ("sharing.beside_waiters", {"waiters": count})
            )

        few, many = (trial(OURS, f"{self._n(n):,} waiting", self._n(n)) for n in (100, 100_000))
        return Row(
            "A lone fire beside series that wait",
            "Half of those that wait are one-shots of 50 owners, each behind its owner's reservation, and half are "
            "tasks behind a full inbox. The figure is the process's CPU time for one `run_now` and its run.",
            ["cost"],
            [few, many, trial(OURS.released(), f"{self._n(5000):,} waiting", self._n(5000))],
            [Target(many.entrant.label, "cost", "≤", 1.3, (few.entrant.label,))],
        )

    def owners(self) -> Row:
        count = self._n(100_000)
        pairs = [
            [
                Trial(
                    OURS.but(f"{OURS.label}, {kind}, {n:,} owners"),
                    ("sharing.among_owners", {"count": count, "owners": n, "real": real}),
                )
                for n in (10, count)
            ]
            for kind, real in (("real runs", True), ("empty fires", False))
        ]
        return flat_cost(
            f"{count:,} due at once, of few owners and of many",
            "A real run is as in the comparison with the last release. The figure is CPU time for each fire.",
            pairs,
        )

    def events(self) -> Row:
        options = {"count": self._n(20_000), "owners": self._n(2000), "real": True}
        pair = [
            Trial(
                OURS.but(f"{OURS.label}, {label}"), ("sharing.among_owners", options | {"streamed": streamed})
            )
            for label, streamed in (("no events kept", False), ("events kept", True))
        ]
        method = "One stream is open, for an owner who has no series. The figure is CPU time for each run."
        return flat_cost("Real runs while the store keeps events", method, [pair])

    def full_lane(self) -> Row:
        pairs = [
            [
                Trial(
                    OURS.but(f"{OURS.label}, {where} it, {self._n(n):,} waiting"),
                    (f"sharing.{where}_a_full_lane", {"count": self._n(count), "waiters": self._n(n)}),
                )
                for n in (100, 100_000)
            ]
            for where, count in (("beside", 50_000), ("on", 5000))
        ]
        return flat_cost(
            "Fires while occurrences wait on a full lane",
            "The lane's limit is 2, and each series has an owner of its own. Beside it, its runs never end and the "
            "default lane has a burst. On it, its own runs end at once. The figure is CPU time for each fire.",
            pairs,
        )

    def delivery(self) -> Row:
        count = self._n(10_000)
        entrants = (OURS, OURS_TRIO, OURS_POSTGRES)
        return Row(
            f"{count:,} reports to a receiver that takes 50 ms, and hangs on one in a hundred",
            "Each is the reply of a series of its own. The clock runs from the scheduler's start, with every series "
            "due, until the other reports are sent and have left the inbox.",
            ["delivered_in"],
            [Trial(entrant, ("delivering.with_hangs", {"count": count})) for entrant in entrants],
            [Target(entrant.label, "delivered_in", "<", 15) for entrant in entrants],
        )

    def stall(self) -> Row:
        return Row(
            f"The host's event loop while {self._n(100_000):,} fire",
            "How long a request that came each millisecond would wait for the loop, timer slack included. "
            "APScheduler holds the loop for the whole burst, so its figure grows with the burst.",
            ["stall_p99", "stall_worst", "fired"],
            [
                self._burst(e, n, probe=True)
                for e, n in ((OURS, 100_000), (OURS_TRIO, 100_000), (APS3, 10_000))
            ],
            [Target(entrant.label, "stall_p99", "<", 10) for entrant in (OURS, OURS_TRIO)],
        )

    def steady(self) -> Row:
        most = self._n(20_000)

        def search(entrant: Entrant, guess: int, stock=None) -> Trial:
            work = "firing.paced", {"rate": self._n(guess), "seconds": self._seconds(3), "most": most}
            return SteadySearch(entrant, work, stock)

        history = "stocking.with_full_history", {"count": most}
        return Row(
            "Highest steady rate with p99 lateness under 100 ms",
            f"Series fall due evenly for {self._seconds(3):g} seconds, and the rate is searched to within 11%, up to "
            f"{most:,}. Each of wakeful's series has a full history, so every run prunes one. DBOS is left out, as "
            "its crons fall on whole seconds.",
            ["rate"],
            [search(OURS, 9000, history), search(APS3, 3500), search(APS4, 230), search(DOCKET, 1000)],
            [faster(OURS, 4, APS3, APS4, DOCKET)],
        )

    def lateness(self) -> Row:
        work = "firing.paced", {"rate": 100, "seconds": self._seconds(5)}
        return Row(
            "Lateness at 100 fires a second",
            "From the due time to the first line of the job. wakeful syncs a claim to disk in between.",
            ["late_p99", "late_p50"],
            [Trial(entrant, work) for entrant in (OURS, APS3, DOCKET)],
            [Target(OURS.label, "late_p99", "<", 20)],
        )

    def create(self) -> Row:
        ours_normal, aps3_normal = (e.but(f"{e.label}, NORMAL", synchronous="NORMAL") for e in (OURS, APS3))
        ours_full, aps3_full = (e.but(f"{e.label}, FULL", synchronous="FULL") for e in (OURS, APS3))
        work = "creating.singly", {"seconds": self._seconds(2)}
        return Row(
            "Creating one at a time",
            "Each named series is stored before the next is begun, at both of SQLite's `synchronous` settings. "
            "One that writes its store on the event loop's thread blocks the loop until the disk has answered.",
            ["rate", "written_on_loop"],
            [Trial(e, work) for e in (ours_full, aps3_full, ours_normal, aps3_normal, APS4, DBOS, DOCKET)],
            [faster(ours_full, 1.2, aps3_full), Target(ours_full.label, "written_on_loop", "<", 100)],
        )

    def bulk(self) -> Row:
        sizes = (OURS, 50_000), (DOCKET, 20_000), (DBOS, 2000), (APS3, 4000)
        return Row(
            "Creating in bulk",
            "Named series, in one call where there is one: "
            + "; ".join(f"{self._n(count):,} for {entrant.label}" for entrant, count in sizes)
            + ". APScheduler has only a loop.",
            ["rate"],
            [Trial(entrant, ("creating.in_bulk", {"count": self._n(count)})) for entrant, count in sizes],
            [faster(OURS, 4, DOCKET, DBOS, APS3)],
        )

    def kill(self) -> Row:
        count, once = self._n(2000), OURS.but("wakeful, agent that ignores repeated keys", idempotent=True)

        def trial(entrant: Entrant, quiet: float) -> Trial:
            work = {"count": count, "quiet": quiet, "ignores_repeats": entrant is once}
            return KillTrial(
                entrant, ("crashing.afterwards", work), ("seeding.due", {"count": count, "crons": False})
            )

        ours = [trial(entrant, 1) for entrant in (OURS, once, APS3)]
        return Row(
            f"{count:,} due at once, `kill -9` halfway, restart",
            "The peers' leases are cut to a second, so that what they would deliver again is seen.",
            ["lost", "repeated", "recorded"],
            [*ours, trial(APS4.but(lease=1), 2), trial(DBOS, 2), trial(DOCKET.but(lease=1), 3)],
            [
                *(Target(e.label, figure, "≤", 0) for e in (OURS, once) for figure in ("lost", "repeated")),
                Target(once.label, "recorded", "≤", 0),
            ],
        )

    def million(self) -> Row:
        due, stored = self._n(10_000), self._n(1_000_000)

        def trial(entrant: Entrant, label: str, stock, stride: int, idle: float = 0) -> Trial:
            work = "firing.burst", {"count": due, "idle": self._seconds(idle)}
            setup = "seeding.due", {"count": due, "stride": stride}
            return Trial(entrant.but(f"{entrant.label}, {label}"), work, stock, setup)

        trials = [
            trial(OURS, f"{due:,} stored", None, 1),
            trial(OURS, f"{stored:,} stored, neighbours due", ("seeding.parked", {"count": stored}), 1),
            trial(
                OURS, f"{stored:,} stored, scattered", ("seeding.parked", {"count": stored}), stored // due, 5
            ),
            trial(
                APS3, f"{stored:,} stored, scattered", ("seeding.parked", {"count": stored}), stored // due, 2
            ),
        ]
        small, neighbours, scattered, _ = (trial.entrant.label for trial in trials)
        return Row(
            f"{stored:,} series stored, of which {due:,} are due",
            "The due series are either neighbours in the store, or scattered evenly through it, so that each is on "
            "a page of its own. Memory is the process's peak. Idle CPU is taken after the burst.",
            ["cost", "memory", "first_fire", "idle_cpu"],
            trials,
            [
                *(Target(line, "cost", "≤", 1.3, (small,)) for line in (neighbours, scattered)),
                *(
                    Target(scattered, f, "<", b)
                    for f, b in (("memory", 150), ("first_fire", 1), ("idle_cpu", 0.2))
                ),
            ],
        )


def _is_row(name: str) -> bool:
    return not name.startswith("_") and name != "all"
