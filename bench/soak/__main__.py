"""Soaks a store, checks the result, and exits with 1 if a promise was broken."""

import argparse
import logging
import pickle
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import anyio

from wakeful.kernel.time.units import duration as parse_duration

from ..places import KINDS, open_place
from . import real_time, report, virtual_time
from .checker import check
from .disk import open_disk
from .evidence import Evidence


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--store", choices=KINDS, default="sqlite")
    parser.add_argument("--virtual", action="store_true", help="run on a virtual clock")
    parser.add_argument("--duration", help="default: 30m, or 365d with --virtual")
    parser.add_argument("--series", type=int, help="default: 100,000, or 1,000 with --virtual")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, help="default: bench/results/soak-STORE")
    parser.add_argument(
        "--no-mount", action="store_true", help="imitate the full disk, even if mounting is allowed"
    )
    parser.add_argument(
        "--folder", type=Path, default=Path("/var/tmp"), help="on the disk that is to hold the store"
    )
    parser.add_argument("--no-plot", action="store_true")
    parser.add_argument(
        "--recheck", action="store_true", help="judge the evidence that an earlier soak left in --out"
    )
    options = parser.parse_args(arguments)
    options.duration = options.duration or ("365d" if options.virtual else "30m")
    options.series = options.series or (1000 if options.virtual else 100_000)
    name = f"soak-{options.store}{'-virtual' * options.virtual}"
    options.out = options.out or Path(__file__).parents[1] / "results" / name
    try:
        options.span = parse_duration(options.duration, "duration", least=10**6)
    except ValueError as error:
        parser.error(str(error))
    if options.series < 20:
        parser.error("a mix needs at least 20 series")
    if not options.no_plot and find_spec("matplotlib") is None:
        parser.error("the plots need matplotlib. Install it, or pass --no-plot.")
    return options


def gather(options: argparse.Namespace) -> Evidence:
    said = time.monotonic()

    def progress(evidence: Evidence, now: int) -> None:
        nonlocal said
        if time.monotonic() > said + 30:
            said, calls = time.monotonic(), sum(map(len, list(evidence.calls.values())))
            done = (now - evidence.began) / options.span
            print(f"{done:.0%}: {calls:,} calls, {len(evidence.faults)} faults", file=sys.stderr)

    common = {"series": options.series, "duration": options.span, "seed": options.seed, "progress": progress}
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="wakeful-soak-", dir=options.folder))
        )
        megabytes = 1500 + options.series // 200
        disk = stack.enter_context(open_disk(folder, megabytes, mount=not options.no_mount))
        place = stack.enter_context(open_place(options.store, disk.folder))
        if options.virtual:
            evidence = anyio.run(partial(virtual_time.soak, place, **common))
        else:
            evidence = anyio.run(partial(real_time.soak, place, disk, out=options.out, **common))
    evidence.is_journal = options.store == "json"
    return evidence


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    saved = options.out / "evidence.pickle"
    if options.recheck:
        title, evidence = pickle.loads(saved.read_bytes())
    else:
        clock = "virtual" if options.virtual else "real"
        title = f"Soak of {options.store}: {options.duration} of {clock} time, seed {options.seed}"
        evidence = gather(options)
        saved.write_bytes(pickle.dumps((title, evidence)))
    findings = check(evidence)
    text = report.summary(title, evidence, findings)
    (options.out / "summary.md").write_text(text)
    print(text)
    if not options.no_plot:
        report.plot(title, evidence, options.out / "soak.png")
    return int(any(findings.values()))


if __name__ == "__main__":
    logging.getLogger("wakeful").setLevel(logging.CRITICAL)  # the faults are deliberate
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and stores are cleared away
    sys.exit(main())
