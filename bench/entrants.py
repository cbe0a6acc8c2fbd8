"""Who takes part: a contender, on a store, with options."""

from dataclasses import dataclass, field, replace

RELEASED = "4b1f87f"


@dataclass(frozen=True)
class Entrant:
    label: str
    contender: str  # a module of bench.contenders
    store: str  # sqlite, json, postgres, redis or memory
    options: dict = field(default_factory=dict)

    def but(self, label: str = "", *, store: str = "", **options) -> "Entrant":
        return replace(
            self, label=label or self.label, store=store or self.store, options=self.options | options
        )

    def released(self) -> "Entrant":
        """The same, with the code of the last release."""
        return self.but(f"{self.label}, as released", commit=RELEASED)


OURS = Entrant("wakeful, SQLite", "ours", "sqlite")
OURS_TRIO = OURS.but("wakeful, SQLite, trio", loop="trio")
OURS_REAL = OURS.but("wakeful, SQLite, real runs", real=True)
OURS_JSON = OURS.but("wakeful, JSON queue", store="json")
OURS_POSTGRES = OURS.but("wakeful, PostgreSQL", store="postgres")
APS3 = Entrant("APScheduler 3, SQLite", "aps3", "sqlite")
APS3_MEMORY = APS3.but("APScheduler 3, no store", store="memory")
APS3_POSTGRES = APS3.but("APScheduler 3, PostgreSQL", store="postgres")
APS4 = Entrant("APScheduler 4, SQLite", "aps4", "sqlite")
APS4_POSTGRES = APS4.but("APScheduler 4, PostgreSQL", store="postgres")
DBOS = Entrant("DBOS, SQLite", "dbos", "sqlite")
DBOS_POSTGRES = DBOS.but("DBOS, PostgreSQL", store="postgres")
DOCKET = Entrant("pydocket, Redis", "docket", "redis")
PGQUEUER = Entrant("PgQueuer, PostgreSQL", "pgqueuer", "postgres", {"loop": "uvloop"})

GUARANTEES = """\
| Scheduler | As run here | Stored for each fire | After `kill -9` in the middle of a run |
|---|---|---|---|
| wakeful | Defaults: SQLite with `synchronous=FULL`, 100 runs at once, history and ledger on | The claim and lease, then the outcome and its cost | Not repeated, and on record as `crashed`; delivered again if the agent ignores repeated keys |
| APScheduler 3 | SQLite in WAL mode with `synchronous=NORMAL`, autocommit, coroutine jobs | The next time, before the job runs; no history | Lost, with no record |
| APScheduler 4 | The same SQLite settings, 100 jobs at once, no results kept | The next time and a job, which is then leased and deleted | Run again when its lease lapses |
| DBOS | The same SQLite settings, a queue that polls every 20 ms; crons only | A workflow with its inputs, status and output | Run again from its last finished step |
| pydocket | Redis with an append-only file synced each second, polling every 10 ms, no results kept | The message, its acknowledgement and the next time | Run again after the redelivery timeout |
| PgQueuer | A queue, with no next time to work out: asyncpg, uvloop, batches of 100, no limit on jobs at once | That the job was taken, then a line of its log, and the job is deleted | Run again when its heartbeat lapses |

With `synchronous=NORMAL`, or a sync each second, the last commits can be lost with the power. PostgreSQL has its
default durability for all."""  # noqa: E501
