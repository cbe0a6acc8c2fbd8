import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("name", ["pydantic_ai", "openai_agents", "langgraph", "acp"])
def test_an_example_runs_with_no_key_and_exits(name, tmp_path):
    command = [sys.executable, EXAMPLES / f"{name}_agent.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env={"DO_NOT_TRACK": "1"}, capture_output=True, text=True, timeout=100
    )
    assert (done.returncode, done.stderr) == (0, "")
    reply = "All tests pass." if name == "acp" else "Time to stretch."
    assert done.stdout.splitlines()[-1].startswith(f"ok: {reply} ($0.0")
