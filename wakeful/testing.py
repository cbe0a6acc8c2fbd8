"""For hosts' tests, and for authors of stores and session stores."""

from .actors.scheduler import crash
from .actors.virtual_clock import VirtualClock

__all__ = ["VirtualClock", "crash"]
