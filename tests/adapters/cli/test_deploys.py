import re
from pathlib import Path

import httpx2

BOT = """
import anyio, os
async def agent(wake):
    print("started", wake.name, flush=True)
    while wake.name == "slow" and not os.path.exists("go"):
        await anyio.sleep(0.02)
    await wake.spend(usd=0)
    return str(os.getpid())
"""


def test_a_second_serve_takes_the_port_and_the_firing_from_one_that_drains(cli, start, free_tcp_port):
    Path("bot.py").write_text(BOT)
    cli("schedule create --name slow --message x --at 'in 0s'")
    line = f"serve --agent bot:agent --shutdown-grace 5m --port {free_tcp_port}"
    old = start(line)
    old.wait_for("started slow")
    old.wait_for("Dashboard:")
    new = start(line)
    new.wait_for("The dashboard starts when the port is free")

    old.child.terminate()
    token = new.wait_until(lambda: re.search(r"#token=(\S+)\n", new.output))[1]
    cli("schedule create --name quick --message x --at 'in 0s'")
    new.wait_until(lambda: re.search("quick +ok", new.output))
    url, bearer = f"http://127.0.0.1:{free_tcp_port}/api/status", {"authorization": f"Bearer {token}"}
    nodes = httpx2.get(url, headers=bearer, trust_env=False, timeout=60).json()["nodes"]
    assert {node["pid"]: node["draining"] for node in nodes} == {old.child.pid: True, new.child.pid: False}
    assert "1 of 100, draining" in cli("status").stdout and "get 5 minutes to finish" in old.output

    Path("go").touch()
    assert old.child.wait(60) == 0
    runs = {run["name"]: (run["outcome"], int(run["reply"])) for run in cli.json("schedule runs")}
    assert runs == {"slow": ("ok", old.child.pid), "quick": ("ok", new.child.pid)}
