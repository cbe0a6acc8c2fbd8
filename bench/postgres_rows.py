"""The rows for PostgreSQL: next door, and at a distance."""

from .entrants import APS3_POSTGRES, APS4_POSTGRES, DBOS_POSTGRES, OURS_POSTGRES, PGQUEUER
from .real_rows import REAL_RUN
from .scale import Scaled
from .targets import Row, Target, faster
from .trials import Trial

RELAY = "A relay in a process of its own adds {} ms to each round trip"
COUNTED = "and counts, from the wire, the times that a client waits for an answer."


class PostgresRows(Scaled):
    def postgres(self) -> Row:
        real = OURS_POSTGRES.but(f"{OURS_POSTGRES.label}, real runs", real=True)
        slow = (APS4_POSTGRES, 1000), (DBOS_POSTGRES, 2000)
        return Row(
            "Due at once, on one PostgreSQL",
            "Timed as on SQLite, with one node. The server is on loopback, and shares the cores. PgQueuer is a queue, "
            "and does less: it takes an empty job, logs the outcome and deletes the job, with no next time, owner or "
            f"budget. It runs on asyncpg and uvloop, in batches of 100. {REAL_RUN}",
            ["rate", "cpu", "fired"],
            [
                self._burst(OURS_POSTGRES, 50_000),
                self._burst(real, 20_000),
                self._burst(PGQUEUER, 50_000),
                self._burst(APS3_POSTGRES, 10_000),
                *(self._burst(entrant, count, box=8) for entrant, count in slow),
            ],
            [faster(OURS_POSTGRES, 1, PGQUEUER), faster(real, 1 / 3, PGQUEUER)],
        )

    def nodes(self) -> Row:
        away, box = 5, 12

        def trial(nodes: int, agents: str, waits: float, each: int) -> Trial:
            entrant = OURS_POSTGRES.but(f"wakeful, {nodes} node{'s' * (nodes > 1)}, {agents}", real=True)
            work = {"count": self._n(nodes * each), "nodes": nodes, "away": away, "waits": waits, "box": box}
            return Trial(entrant, ("nodes.share", work), self._due(nodes * each))

        kinds = ("agents that answer at once", 0, 4000), ("100 ms before each spend", 0.1, 1000)
        pairs = [[trial(nodes, *kind) for nodes in (1, 4)] for kind in kinds]
        return Row(
            f"Four nodes against one, with PostgreSQL {away} ms away",
            f"Real runs, as many for each node, with 100 at once on each. {RELAY.format(away)}. The clock runs from "
            f"the release of a hold until every outcome is stored, or for {box} seconds. The nodes, the relay and the "
            "server share the cores.",
            ["rate", "fired"],
            [trial for pair in pairs for trial in pair],
            [faster(four.entrant, 3, one.entrant) for one, four in pairs],
        )

    def lone_fire(self) -> Row:
        away, fires = 3, max(round(self._seconds(15)), 3)
        plain, spending = (
            Trial(
                OURS_POSTGRES.but(f"{OURS_POSTGRES.label}{', with a spend' * spends}"),
                ("distance.lone_fires", {"away": away, "fires": fires, "spends": spends}),
            )
            for spends in (False, True)
        )
        return Row(
            f"A lone fire, with PostgreSQL {away} ms away",
            "Each series has an owner, a session and a run budget, and each run replies. "
            f"{RELAY.format(away)}, {COUNTED} All connections count, from 50 ms before a series is due until 50 ms "
            f"after its outcome is stored. The time is from due to stored. Medians of {fires} fires.",
            ["round_trips", "took"],
            [plain, spending],
            [Target(t.entrant.label, "round_trips", "≤", most) for t, most in ((plain, 4), (spending, 6))],
            once=True,
        )

    def distant_adds(self) -> Row:
        away = 3

        def trial(label: str, count: int, together: bool) -> Trial:
            work = {"away": away, "count": self._n(count), "calls": 3, "together": together}
            return Trial(OURS_POSTGRES.but(label.format(self._n(count))), ("distance.adds", work))

        apart, together = (
            trial("{:,} concurrent `add` calls", 1000, False),
            trial("`add_many` of {}", 200, True),
        )
        return Row(
            f"Adding series, with PostgreSQL {away} ms away",
            f"Each has a new owner, a name, a session and a run budget, and the scheduler is one that fires. "
            f"{RELAY.format(away)}, {COUNTED} Medians of three.",
            ["took", "round_trips"],
            [apart, together],
            [
                Target(apart.entrant.label, "took", "<", 1000),
                Target(together.entrant.label, "round_trips", "<", 10),
            ],
            once=True,
        )
