"""Writes session files in jcode's shape."""

import json
import subprocess


def dead_pid():
    with subprocess.Popen(["true"]) as process:
        return process.pid


def save(home, session, **fields):
    (home / "sessions").mkdir(exist_ok=True)
    path = home / "sessions" / f"{session}.json"
    path.write_text(json.dumps({"id": session, "messages": [], **fields}))
    return path


def stream(home, session, pid):
    (home / "streaming_pids").mkdir(exist_ok=True)
    path = home / "streaming_pids" / session
    path.write_text(f"{pid}\n")
    return path
