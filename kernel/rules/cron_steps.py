"""A cron such as `*/90 * * * *` does not run as it reads, so no series may take one on.

A series that already has one keeps it, whatever else is edited or declared again. That is why this is a rule about
changes, and `Cron` itself accepts the expression.
"""

from functools import lru_cache

from ..state.spec import Spec
from ..time.cron_text import check_steps
from ..time.timetables import CronTimetable
from ..time.union import members_of


@lru_cache(maxsize=1024)
def check(new: Spec, old: Spec | None = None) -> None:
    for expr in sorted(_crons(new) - _crons(old)):
        check_steps(expr)


def _crons(spec: Spec | None) -> set[str]:
    members = members_of(spec.trigger, None) if spec else ()
    return {each.timetable.expr for each in members if isinstance(each.timetable, CronTimetable)}
