"""Stored state as typed objects. No code outside this package and the stores knows a position or a stored key."""
