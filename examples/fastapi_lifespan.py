"""A FastAPI app that wakes an agent, with the dashboard mounted at /wakeful.

    pip install ".[web]" fastapi
    python examples/fastapi_lifespan.py [PORT]

It needs no key: the agent stands in for a call to a model.
"""

import os
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI

from wakeful import Budget, Heartbeat, Schedule, Wake, open_scheduler
from wakeful.adapters.web import create_app

TOKEN = os.environ.get("WAKEFUL_TOKEN") or secrets.token_urlsafe(24)


async def agent(wake: Wake) -> str:
    await wake.spend(usd=0.002, tokens=150)
    return f"Checked the queue at {wake.due_at:%H:%M:%S} UTC. Nothing is stuck."


dashboard = create_app(auth=TOKEN)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with open_scheduler("schedules.db", agent) as scheduler:
        # Declaring a named schedule at every boot is safe: it keeps its history and its spend.
        await scheduler.add(
            Schedule(
                Heartbeat("30s"), "Check the queue", name="queue", session="ops", daily_budget=Budget(usd=1)
            )
        )
        dashboard.attach(scheduler)
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/wakeful", dashboard)

if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    sign_in = "" if os.environ.get("WAKEFUL_TOKEN") else f"#token={TOKEN}"
    print(f"Dashboard: http://127.0.0.1:{port}/wakeful/{sign_in}", flush=True)
    uvicorn.run(app, port=port, access_log=False, timeout_graceful_shutdown=5)
