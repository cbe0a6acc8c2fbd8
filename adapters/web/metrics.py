"""Prometheus metrics. Labels come from small fixed sets, never from a series."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from ...kernel.model.snapshots import Balance, Event, Health, Level, Outcome
from ...kernel.rules import lanes, troubles

_LANE_STATES = (lanes.OPEN, lanes.FULL, lanes.HELD, lanes.PAUSED, lanes.RAMPING, lanes.UNHOSTED)
_LATENESS = (0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600)
_DURATION = (0.1, 1, 5, 15, 60, 300, 900, 1800, 3600)


class Metrics:
    """Counters follow this process' runs, and gauges the whole store. Each app has its own registry."""

    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        runs = Counter("wakeful_runs", "Runs that this process ended.", ["outcome"], registry=registry)
        self._runs = {outcome: runs.labels(outcome) for outcome in Outcome if outcome != Outcome.RUNNING}
        self._lateness = Histogram(
            "wakeful_run_lateness_seconds", "From due time to start.", buckets=_LATENESS, registry=registry
        )
        self._duration = Histogram(
            "wakeful_run_duration_seconds", "From start to end.", buckets=_DURATION, registry=registry
        )
        self._gauges: list[Metric] = []
        registry.register(self)

    def count(self, event: Event) -> None:
        run = event.run
        if run is None:
            return
        if event.kind == "started":
            if run.attempt == 1:
                self._lateness.observe(max((run.started_at - run.due_at).total_seconds(), 0))
        elif run.outcome in self._runs:
            self._runs[run.outcome].inc()
            if run.ended_at and run.outcome not in (Outcome.SKIPPED, Outcome.CRASHED):
                self._duration.observe(max((run.ended_at - run.started_at).total_seconds(), 0))

    def collect(self) -> list[Metric]:
        return self._gauges

    def render(self, *, healthy: bool, store: tuple[Health, Balance] | None) -> bytes:
        """`store` is None when it cannot be read. Its gauges are then left out, and not shown as zero."""
        up = GaugeMetricFamily("wakeful_up", "1 if /healthz passes.", healthy)
        self._gauges = [up, *((*_store_gauges(*store), *_lane_gauges(store[0])) if store else ())]
        return generate_latest(self._registry)


def _store_gauges(health: Health, balance: Balance) -> Iterator[Metric]:
    for name, text, value in (
        ("nodes", "Processes that fire.", len(health.nodes)),
        ("draining_nodes", "Those that only finish their runs.", sum(node.draining for node in health.nodes)),
        ("held", "1 while the whole store is held.", int(health.on_hold)),
        ("behind_seconds", "How long the oldest occurrence has been due.", health.behind.total_seconds()),
        ("due", "Occurrences that could start, counted up to 10,000.", health.due),
        (
            "failing_series",
            "Active series whose last attempt went wrong, counted up to 10,000.",
            health.failing,
        ),
        ("runs_in_progress", "Runs in progress on every node.", health.runs_in_progress),
        ("spent_today_usd", "Booked this UTC day.", balance.spent_today.usd),
        ("spent_today_tokens", "Booked this UTC day.", balance.spent_today.tokens),
        ("spent_month_usd", "Booked this UTC calendar month.", balance.spent_month.usd),
        ("spent_lifetime_usd", "Booked in the life of the store.", balance.spent_total.usd),
        ("reserved_usd", "Held by runs in progress.", balance.reserved.usd),
        ("daily_ceiling_usd", "The store's ceiling for a UTC day.", balance.daily.usd),
        ("monthly_ceiling_usd", "The store's ceiling for a UTC calendar month.", balance.monthly.usd),
        ("unmetered_calls_today", "Agent calls whose cost is unknown.", balance.unmetered_today),
    ):
        if value is not None:
            yield GaugeMetricFamily(f"wakeful_{name}", text, value)
    for name, text, label, counts in (
        (
            "health",
            "1 for the state that it is in.",
            "state",
            {each: int(each is health.state) for each in Level},
        ),
        (
            "trouble",
            "1 while there is trouble of that kind.",
            "kind",
            dict.fromkeys(troubles.KINDS, 0) | {each.kind: 1 for each in health.troubles},
        ),
        ("series", "Series in the store.", "status", health.series),
        ("inbox_entries", "Unacknowledged entries, counted up to 10,000.", "kind", health.inbox),
        (
            "waiting",
            "Series that wait for something other than a slot.",
            "cause",
            dict.fromkeys(troubles.WAITING_FOR, 0) | health.waiting,
        ),
        (
            "receiver_up",
            "0 while sends to it fail.",
            "receiver",
            {each.name: int(each.error is None) for each in health.receivers},
        ),
        (
            "receiver_waiting",
            "Entries that wait for it, as of its last send.",
            "receiver",
            {each.name: each.waiting for each in health.receivers},
        ),
        (
            "receiver_failing_seconds",
            "How long sends to it have been failing.",
            "receiver",
            {
                each.name: int((health.now - (each.failing_since or health.now)).total_seconds())
                for each in health.receivers
            },
        ),
    ):
        family = GaugeMetricFamily(f"wakeful_{name}", text, labels=[label])
        for key, count in counts.items():
            family.add_metric([key], count)
        yield family


def _lane_gauges(health: Health) -> Iterator[Metric]:
    states = GaugeMetricFamily(
        "wakeful_lane_state", "1 for the state that it is in.", labels=["lane", "state"]
    )
    running, limit, due, behind = (
        GaugeMetricFamily(f"wakeful_lane_{name}", text, labels=["lane"])
        for name, text in (
            ("runs_in_progress", "Its runs on every node."),
            ("limit", "How many it may have at once."),
            ("due", "Occurrences that wait for it."),
            ("behind_seconds", "How long the oldest of them has been due."),
        )
    )
    for lane in health.lanes:
        for state in _LANE_STATES:
            states.add_metric([lane.name, state], lane.state == state)
        running.add_metric([lane.name], lane.running)
        due.add_metric([lane.name], lane.due)
        behind.add_metric([lane.name], lane.behind.total_seconds())
        if lane.limit is not None:
            limit.add_metric([lane.name], lane.limit)
    yield from (states, running, limit, due, behind)
