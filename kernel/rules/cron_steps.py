"""A cron such as `*/90 * * * *` does not run as it reads, so no series may take one on.

A series that already has one keeps it, whatever else is edited or declared again. That is why this is a rule about
changes, and `Cron` itself accepts the expression.
"""

from functools import lru_cache

from ..state.spec import Spec
from ..state.triggers import trigger_of
from ..time.cron_text import check_steps
from ..time.triggers import Cron, parts_of


@lru_cache(maxsize=1024)
def check(new: Spec, old: Spec | None = None) -> None:
    for expr in sorted(_crons(new) - _crons(old)):
        check_steps(expr)


def _crons(spec: Spec | None) -> set[str]:
    if spec is None or spec.once:
        return set()
    timed, _ = parts_of(trigger_of(spec.trigger, None, spec.listeners, spec.tz))
    return {each.expr for each in timed if isinstance(each, Cron)}
