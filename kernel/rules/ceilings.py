"""Setting the ceilings that someone has typed, on the command line or in a routines file."""

from attrs import asdict, evolve, frozen

from ..model.budget import Budget
from .routines import Change


@frozen
class AppliedCeiling:
    """What `Scheduler.routines.apply_budgets` did with one window of one scope."""

    scope: str
    window: str
    change: Change  # updated, unchanged or kept
    budget: Budget  # as it now is


def merged(present: Budget, given: Budget) -> Budget:
    """Limiting tokens must not lift the limit on dollars, so what is not named stays. Naming nothing lifts all."""
    named = asdict(given, filter=lambda _, value: value is not None)
    return evolve(present, **named) if named else given
