"""For hosts' tests, and for authors of stores and session stores."""

from .actors.api.scheduler import crash
from .actors.virtual_clock import VirtualClock
from .adapters.sessions.contract import SessionContract
from .adapters.stores.contract import StoreContract, TransactionContract

__all__ = ["SessionContract", "StoreContract", "TransactionContract", "VirtualClock", "crash"]
