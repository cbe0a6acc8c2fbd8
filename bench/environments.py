"""A virtual environment for each peer, installed from PyPI, and the versions of everything."""

import os
import platform
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

REQUIREMENTS = {
    "aps3": ["apscheduler>=3.11,<4", "sqlalchemy", "psycopg[binary]"],
    "aps4": [
        "apscheduler>=4.0.0a6,<5",
        "sqlalchemy[asyncio]",
        "sniffio",
        "aiosqlite",
        "asyncpg",
        "psycopg[binary]",
    ],
    "dbos": ["dbos"],
    "docket": ["pydocket", "hiredis"],
    "pgqueuer": ["pgqueuer==1.6.0", "asyncpg", "uvloop"],
}
DISTRIBUTIONS = {
    "ours": "wakeful",
    "aps3": "apscheduler",
    "aps4": "apscheduler",
    "dbos": "dbos",
    "docket": "pydocket",
    "pgqueuer": "pgqueuer",
}


def python_for(contender: str, cache: Path) -> Path:
    if contender not in REQUIREMENTS:
        return Path(sys.executable)
    folder, wanted = cache / contender, [*REQUIREMENTS[contender], "anyio", "tzdata"]
    python, receipt = folder / "bin/python", folder / "installed.txt"
    if not receipt.exists() or receipt.read_text().split() != wanted:
        print(f"Installing {wanted[0]} in {folder}", file=sys.stderr)
        if uv := shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"):
            subprocess.run(
                [uv, "venv", "-q", "--allow-existing", "--python", sys.executable, folder], check=True
            )
            subprocess.run([uv, "pip", "install", "-q", "--python", python, *wanted], check=True)
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *wanted], check=True)
        receipt.write_text("\n".join(wanted))
    return python


def source_at(commit: str, cache: Path) -> Path:
    """A folder from which wakeful can be imported as it was at `commit`."""
    folder = cache / f"wakeful-{commit}"
    if not folder.exists():
        draft = Path(tempfile.mkdtemp(dir=cache))
        archive = ["git", "archive", commit, "wakeful", "kernel", "actors", "adapters"]
        tar = subprocess.run(archive, cwd=Path(__file__).parents[1], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", draft], input=tar, check=True)
        draft.rename(folder)
    return folder


def _output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def version_of(contender: str, cache: Path) -> str:
    name = DISTRIBUTIONS[contender]
    code = f"import importlib.metadata as m; print(m.version({name!r}))"
    return f"{name} {_output(python_for(contender, cache), '-c', code)}"


def machine() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")),
        platform.machine(),
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    facts = {
        "Hardware": f"{len(os.sched_getaffinity(0))} cores of {model}, {memory:.0f} GB",
        "System": f"{platform.system()} {platform.release()}",
        "Python": platform.python_version(),
        "SQLite": sqlite3.sqlite_version,
    }
    if shutil.which("redis-server"):
        facts["Redis"] = _output("redis-server", "--version").split()[2].removeprefix("v=")
    return facts
