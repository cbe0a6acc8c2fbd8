"""A bar chart of each row's first figure."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from .results import Results
from .tables import heading, number
from .targets import Row

OURS, PEER = "#2a6fb0", "#a8adb4"


def plot(row: Row, results: Results, path: Path) -> None:
    summaries = {line: results.summary(trial, row.figures[0]) for line, trial in row.lines.items()}
    bars = {line: each for line, each in summaries.items() if each and math.isfinite(each.most)}
    if len(bars) < 2:
        return
    figure = Figure(figsize=(9, 1.3 + 0.4 * len(bars)), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(
        list(bars),
        [each.median for each in bars.values()],
        xerr=list(
            zip(*((each.median - each.least, each.most - each.median) for each in bars.values()), strict=True)
        ),
        color=[OURS if row.lines[line].entrant.contender == "ours" else PEER for line in bars],
    )
    axes.bar_label(drawn, [number(each.median) for each in bars.values()], padding=4)
    better = "more" if row.figures[0] == "rate" else "less"
    axes.set_xlabel(f"{heading(row.figures[0])} ({better} is better; median, least and most)")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(row.title.replace("`", ""))
    figure.savefig(path, dpi=110)
