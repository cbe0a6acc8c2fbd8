"""One workload on one contender, in a fresh process. The order comes as JSON, and the figures go back as JSON."""

import json
import os
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

ROOT = Path(__file__).parents[1]
LOOPS = {
    "asyncio": {"backend": "asyncio"},
    "uvloop": {"backend": "asyncio", "backend_options": {"use_uvloop": True}},
    "trio": {"backend": "trio"},
}


def start(python: str | Path, workload: str, contender: str, where: str, options: dict, **arguments: Any):
    """`workload` is a function in `bench.workloads`, and `options` are the contender's, and its event loop."""
    order = json.dumps([workload, contender, where, options, arguments])
    return subprocess.Popen(
        [python, "-m", "bench.worker", order],
        cwd=ROOT,
        env=os.environ | {"BENCH_STARTED": repr(time.time())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def figures_of(process: subprocess.Popen, timeout: float = 900) -> dict[str, float]:
    """Closes its stdin, and waits."""
    try:
        output, errors = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"no result in {timeout} s") from None
    finally:
        process.kill()
    if process.returncode:
        raise RuntimeError(f"the worker ended with {process.returncode}: {errors[-3000:]}")
    return json.loads(output.splitlines()[-1])


def finish(figures: dict[str, float]) -> NoReturn:
    """Reports and exits on the spot, since a peer with a backlog can take minutes to shut down."""
    print(json.dumps(figures), flush=True)
    os._exit(0)


def main() -> None:
    import anyio

    workload, contender, where, options, arguments = json.loads(sys.argv[1])
    if source := options.pop("source", None):  # another version of wakeful
        sys.path.insert(0, source)
    module, function = workload.split(".")
    work = getattr(import_module(f"bench.workloads.{module}"), function)
    loop = LOOPS[options.pop("loop", "asyncio")]
    entry = import_module(f"bench.contenders.{contender}").Entry(where, **options)
    finish(anyio.run(lambda: work(entry, **arguments), **loop) or {})


if __name__ == "__main__":
    main()
