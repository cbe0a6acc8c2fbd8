"""A trio program that wakes an agent, and serves the dashboard with hypercorn.

    pip install ".[web]" "hypercorn[trio]"
    python examples/trio_host.py [PORT]

It needs no key: the agent stands in for a call to a model.
"""

import os
import secrets
import signal
import sys

import trio
from hypercorn.config import Config
from hypercorn.trio import serve

from wakeful import Budget, Heartbeat, Schedule, Wake, open_scheduler
from wakeful.adapters.web import create_app

TOKEN = os.environ.get("WAKEFUL_TOKEN") or secrets.token_urlsafe(24)


async def agent(wake: Wake) -> str:
    await wake.spend(usd=0.002, tokens=150)
    return f"Checked the queue at {wake.due_at:%H:%M:%S} UTC. Nothing is stuck."


async def main(port: int) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with open_scheduler("schedules.db", agent) as scheduler:
            await scheduler.add(
                Schedule(
                    Heartbeat("30s"),
                    "Check the queue",
                    name="queue",
                    session="ops",
                    daily_budget=Budget(usd=1),
                )
            )
            dashboard = create_app(scheduler, auth=TOKEN)

            async def until_stopped() -> None:
                await anext(signals)
                dashboard.end_streams()

            sign_in = "" if os.environ.get("WAKEFUL_TOKEN") else f"#token={TOKEN}"
            print(f"Dashboard: http://127.0.0.1:{port}/{sign_in}", flush=True)
            await serve(
                dashboard, Config.from_mapping(bind=f"127.0.0.1:{port}"), shutdown_trigger=until_stopped
            )


if __name__ == "__main__":
    trio.run(main, int(sys.argv[1]) if sys.argv[1:] else 8000)
