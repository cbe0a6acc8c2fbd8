"""Who is calling, and which series they mean."""

from ...kernel.checks import label
from ...kernel.model.snapshots import Run, Series
from ...kernel.rules.trust import Author
from ..context import current_run
from ..transactions.lookup import Reference
from ..writer import Writer

Ref = Series | str  # a series, its id or its name
RunRef = Run | Ref  # a run, its key, or its series


def author(writer: Writer, by_agent: bool = False, parent: str | None = None) -> Author:
    """`parent` is a run's key. Without one, a call that is made inside a run of this store comes from that run."""
    if parent is not None:
        return Author(by_agent, label("parent", parent))
    run = current_run(writer.host.store.name)
    return Author(by_agent, run.key if run else None)


def reference(
    writer: Writer,
    series: RunRef,
    owner: str | None = None,
    by_agent: bool = False,
    parent: str | None = None,
) -> Reference:
    text = series.id if isinstance(series, Series) else series.key if isinstance(series, Run) else series
    return Reference(text, label("owner", owner), author(writer, by_agent, parent))
