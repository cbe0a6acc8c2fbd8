"""A site whose agent does what the first word of its prompt says."""

from contextlib import contextmanager

from tests.adapters.web.browsing import MARKUP
from tests.adapters.web.hosting import in_thread
from wakeful import AgentFailed


@contextmanager
def scripted_site(store):
    """`fail`, `raise`, `unmetered`, `work` (logs for a minute), `spend USD` or `say TEXT`. Each keeps two runs."""

    async def agent(wake):
        verb, _, rest = wake.text.partition(" ")
        if verb != "unmetered":
            await wake.spend(usd=float(rest) if verb == "spend" else 0.25, tokens=10)
        if verb == "fail":
            raise AgentFailed(f"the key has expired\n  {MARKUP}")
        if verb == "raise":
            raise KeyError("invoice")
        if verb == "work":
            for second in range(60):
                for number in range(second * 10, second * 10 + 10):
                    wake.log(f"line {number + 1} {MARKUP}")
                await site.clock.sleep(1)
        return rest if verb == "say" else "Done."

    with in_thread(store, agent=agent, agents={"coder": agent}, history_runs=2) as site:
        yield site
