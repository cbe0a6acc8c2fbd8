"""The `wakeful` command, in real processes."""

import json
import re
import shlex
import subprocess
import sys

import anyio


class Shell:
    def __init__(self, store):
        self.wakeful = [
            sys.executable,
            "-c",
            "from wakeful.adapters.cli import main; main()",
            "--store",
            str(store),
        ]
        self.server = None

    def __call__(self, line):
        return subprocess.run(
            [*self.wakeful, *shlex.split(line)], check=True, capture_output=True, text=True
        ).stdout

    def serve(self, *flags, cwd=None):
        self.server = subprocess.Popen([*self.wakeful, "serve", "--no-web", *flags], cwd=cwd)

    def serve_dashboard(self):
        """Returns the sign-in link."""
        self.server = subprocess.Popen(
            [*self.wakeful, "serve", "--port", "0"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return next(
            found[0] for line in self.server.stdout if (found := re.search(r"http://\S+#token=\S+", line))
        )

    async def run(self, name):
        """Has a series run now, and returns its record."""
        before = len(json.loads(self(f"schedule runs {name} --json")))
        self(f"schedule run {name}")
        while (
            len(runs := json.loads(self(f"schedule runs {name} --json"))) == before or not runs[0]["ended_at"]
        ):
            await anyio.sleep(0.5)
        return runs[0]
