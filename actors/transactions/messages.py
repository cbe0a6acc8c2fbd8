"""What passes between transactions and the actors."""

from collections.abc import Callable
from typing import Any

from attrs import define

from ...kernel.state.spec import Spec
from .work import UnitOfWork


@define(weakref_slot=False)
class Claim:
    """A committed attempt, for an actor to carry out."""

    n: int
    seq: int
    attempt: int
    ordinal: int
    scopes: list[str] | None
    spec: Spec
    key: str
    asked: bool  # by `run_now`
    baseline: str
    log_pages: int  # those of earlier attempts
    is_job: bool  # its lane is free, so it needs no prompt and has no conversation


@define
class Probe:
    """A detached lease, about whose session the session store must be asked."""

    n: int
    seq: int
    session: str
    scopes: None = None


# From an actor to the store. The next tick calls the function with its unit of work and the other two.
Message = tuple[Callable[[UnitOfWork, Any, Any], Any], Claim | Probe, object]
