"""The results as Markdown: targets first, then every row in full."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .entrants import GUARANTEES
from .results import Results, Summary
from .targets import Row, Target

HEADINGS = {
    "rate": "per second",
    "fired": "series fired",
    "memory": "peak memory (MB)",
    "cost": "µs a fire",
    "cpu": "the process's CPU time (µs a fire)",
    "written_on_loop": "bytes written on the loop, for each",
    "round_trips": "round trips",
    "took": "time (ms)",
    "seconds": "time (s)",
    "runs": "runs",
    "export": "export (s)",
    "import": "import (s)",
    "export_memory": "export's peak memory (MB)",
    "import_memory": "import's peak memory (MB)",
    "file": "file (MB)",
    "in_flight": "most runs at once",
    "spend_p50": "median spend (ms)",
    "spend_p99": "p99 spend (ms)",
    "spends_done": "spends done",
    "spends_wanted": "spends wanted",
    "first_fire": "process start to first fire (s)",
    "idle_cpu": "idle CPU (%)",
    "runs_ahead": "runs ahead",
    "waited": "wait (ms)",
    "delivered_in": "all out in (s)",
    "stall_p99": "p99 stall (ms)",
    "stall_worst": "worst stall (ms)",
    "late_p50": "median lateness (ms)",
    "late_p99": "p99 lateness (ms)",
    "list_page": "list page (ms)",
    "overview": "overview (ms)",
    "lost": "lost without a record",
    "repeated": "repeated",
    "recorded": "not run, but on record",
}
SIGNS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}
CLI_BOUND_MS = 250


class Verdict(NamedTuple):
    measured: str
    met: bool


def heading(figure: str) -> str:
    return HEADINGS.get(figure, f"{figure} (ms)")


def number(value: float) -> str:
    if math.isinf(value):
        return "never"
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def _spread(summary: Summary | None) -> str:
    if summary is None:
        return ""
    middle, least, most = map(number, summary)
    return middle if least == most else f"{middle} ({least}–{most})"


def _table(head: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *lines]) + "\n"


def judge(row: Row, target: Target, results: Results) -> Verdict | None:
    """None unless every line that it rests on has been measured."""
    ours, *others = (
        results.summary(row.lines[line], target.figure) for line in (target.line, *target.against)
    )
    if ours is None or None in others:
        return None
    if not others:
        return Verdict(number(ours.median), SIGNS[target.sign](ours.median, target.bound))
    best, line = max(zip((other.median for other in others), target.against, strict=True))
    ratio = ours.median / best if best else math.inf
    measured = f"{ratio:.2f}× ({number(ours.median)} against {number(best)} for {line})"
    return Verdict(measured, SIGNS[target.sign](ratio, target.bound))


def _targets(rows: dict[str, Row], results: Results) -> Iterator[list[str]]:
    for row in rows.values():
        for target in row.targets:
            bound = f"{target.sign} {number(target.bound)}{'×' * bool(target.against)}"
            verdict = judge(row, target, results)
            ending = (
                ["not measured", ""]
                if verdict is None
                else [verdict.measured, "met" if verdict.met else "**missed**"]
            )
            yield [row.title, f"{target.line}: {heading(target.figure)}", bound, *ending]


def _losses(row: Row, results: Results) -> Iterator[str]:
    """Each peer that beats the row's first line of wakeful on like terms."""
    for figure in set(row.figures) - {"fired", "recorded", "cost"}:
        measured = {
            line: s.median for line, trial in row.lines.items() if (s := results.summary(trial, figure))
        }
        ours = [value for line, value in measured.items() if row.lines[line].entrant.contender == "ours"]
        for line, value in measured.items():
            if ours and row.lines[line].entrant.contender != "ours":
                worst = min(ours) if figure == "rate" else max(ours)
                if value > worst if figure == "rate" else value < worst:
                    yield f"- {row.title}, {heading(figure)}: {line} has {number(value)}, against {number(worst)}"


def _full(row: Row, results: Results) -> str:
    lines = [
        [line, *(_spread(results.summary(trial, f)) for f in row.figures)]
        for line, trial in row.lines.items()
    ]
    return _table(["", *map(heading, row.figures)], lines)


def _wide(row: Row, results: Results) -> str:
    """Operations down, interfaces across, and in each cell a figure for each size."""
    takes = [results.takes(trial)[-1] if results.takes(trial) else {} for trial in row.trials]
    names = [name.split(": ") for take in takes for name in take]
    interfaces, operations = (list(dict.fromkeys(name[part] for name in names)) for part in (0, 1))

    def cell(name: str) -> str:
        values = [take.get(name) for take in takes]
        text = " / ".join("–" if value is None else number(value) for value in values) if any(values) else ""
        slow = name.startswith("cli") and max(value or 0 for value in values) >= CLI_BOUND_MS
        grows = values[0] and values[-1] and values[-1] > 2 * values[0] + 2
        return f"**{text}**" if slow or grows else text

    lines = [[operation, *(cell(f"{each}: {operation}") for each in interfaces)] for operation in operations]
    legend = (
        f"Each cell is for {' / '.join(row.lines)}. Bold marks a command that takes {CLI_BOUND_MS} ms or more"
    )
    return f"{legend}, or a time that grows with the store.\n\n{_table(['', *interfaces], lines)}"


def markdown(rows: dict[str, Row], results: Results) -> str:
    losses = sorted(loss for row in rows.values() for loss in _losses(row, results))
    parts = [
        "# Benchmarks\n",
        _table(["", ""], map(list, results.facts.items())),
        "Each figure is a median over fresh processes, with the least and the most in brackets.\n",
        "## Targets\n",
        _table(["Workload", "Figure", "Target", "Measured", ""], _targets(rows, results)),
        "## Where a peer does better than one of wakeful's lines\n",
        "\n".join(losses or ["Nowhere that was measured."]) + "\n",
        f"## What each guarantees\n\n{GUARANTEES}\n",
    ]
    for row in rows.values():
        takes = min(len(results.takes(trial)) for trial in row.trials)
        parts.append(f"## {row.title}\n\n{row.method}{'' if row.once else f' Runs of each: {takes}.'}\n")
        parts.append(_full(row, results) if row.figures else _wide(row, results))
        for line, trial in row.lines.items():
            if error := results.error(trial):
                parts.append(f"**{line} failed:** `{error.strip().splitlines()[-1]}`\n")
    return "\n".join(parts)
