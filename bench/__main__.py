"""Runs wakeful beside its peers, and writes results.md, results.json and plots.

Figures that are already in --out are kept, so the same command takes up a run that was stopped.
"""

import argparse
import signal
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from . import environments, tables
from .lab import Lab
from .places import FILE_NAMES
from .results import Results
from .rows import Rows
from .targets import Row
from .trials import Trial


def parse(arguments: list[str] | None) -> argparse.Namespace:
    names = list(Rows(1).all())
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(names)}")
    add("--repeats", type=int, default=3)
    add("--scale", type=float, default=1, help="shrink every size, to try the harness out: 0.01, say")
    add("--only", choices=environments.DISTRIBUTIONS, action="append", help="this contender; may be repeated")
    add("--again", action="store_true", help="replace the figures of the chosen rows and contenders")
    add("--prepare", action="store_true", help="only install the peers and build the large stores")
    add("--out", type=Path, default=Path(__file__).parent / "results")
    add(
        "--cache", type=Path, default=Path.home() / ".cache/wakeful-bench", help="for environments and stores"
    )
    add("--no-plot", action="store_true")
    options = parser.parse_args(arguments)
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no row {min(unknown)!r}. Choose from {', '.join(names)}.")
    if options.repeats < 1 or options.scale <= 0:
        parser.error("--repeats and --scale must be more than zero.")
    if not options.no_plot and find_spec("matplotlib") is None:
        parser.error("the plots need matplotlib. Install it, or pass --no-plot.")
    options.rows, options.cache = options.rows or names, options.cache.resolve()
    return options


def measure(lab: Lab, results: Results, trials: list[Trial], row: Row, repeats: int) -> bool:
    """In rounds, so that a slow spell of the machine falls on everyone. False if a trial failed."""
    failed = []
    for repeat in range(1 if row.once else repeats):
        for trial in trials:
            if len(results.takes(trial)) > repeat or trial in failed:
                continue
            began = time.monotonic()
            try:
                figures = trial.take(lab, results.takes(trial))
            except (RuntimeError, OSError) as error:
                failed.append(trial)
                results.add(trial, None, news := f"FAILED: {error}")
            else:
                results.facts.update(lab.facts)
                results.add(trial, figures)
                news = ", ".join(
                    f"{name} {tables.number(figures[name])}" for name in row.figures if name in figures
                )
            print(f"  {trial.entrant.label} [{time.monotonic() - began:.0f} s] {news}", file=sys.stderr)
    return not failed


def write_up(rows: dict[str, Row], results: Results, options: argparse.Namespace) -> None:
    taken = {
        name: row
        for name, row in rows.items()
        if any(results.takes(t) or results.error(t) for t in row.trials)
    }
    (options.out / "results.md").write_text(tables.markdown(taken, results))
    if not options.no_plot:
        from .plots import plot

        for name, row in taken.items():
            if row.figures:
                plot(row, results, options.out / f"{name}.png")
    print(f"Wrote {options.out / 'results.md'}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    rows, results, sound = Rows(options.scale).all(), Results(options.out / "results.json"), True
    chosen = {
        name: [
            trial
            for trial in rows[name].trials
            if not options.only or trial.entrant.contender in options.only
        ]
        for name in options.rows
    }
    every = [trial for trials in chosen.values() for trial in trials]
    with Lab(options.cache) as lab:
        results.facts.update(environments.machine())
        for contender in dict.fromkeys(trial.entrant.contender for trial in every):
            package, version = environments.version_of(contender, options.cache).split()
            results.facts[f"{package} {version[0]}" if package == "apscheduler" else package] = version
        for trial in every:
            if (
                trial.stock
                and trial.entrant.store in FILE_NAMES
                and (options.again or not results.takes(trial))
            ):
                lab.built(trial.entrant, trial.stock)
        if options.prepare:
            return 0
        for trial in every if options.again else ():
            results.forget(trial)
        try:
            for name, trials in chosen.items():
                print(f"{time.strftime('%X')} {name}: {rows[name].title}", file=sys.stderr)
                sound &= measure(lab, results, trials, rows[name], options.repeats)
        finally:
            write_up(rows, results, options)
    return int(not sound)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and stores are cleared away
    sys.exit(main())
