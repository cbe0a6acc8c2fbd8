import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_adds_one_name_and_works_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        archive.extractall(tmp_path / "site")
    assert {name.split("/")[0].split("-")[0] for name in names} == {"wakeful"}
    assert "wakeful/py.typed" in names
    assert any(name.endswith(".css") for name in names)

    # -S keeps the editable install out of it.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-c", "from wakeful.adapters.cli import main; main()", "--store", "s.db"]
    created = subprocess.run(
        [*command, "schedule", "create", "--interval", "15m", "--message", "poll CI"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        text=True,
        capture_output=True,
    )
    assert created.returncode == 0, created.stderr
    assert "Every 15 minutes" in created.stdout
