"""The JSON queue: a readable file of items in jcode's shape, and a journal that owns the running state.

store     the `Store`: locks, catching up, and when each file is rewritten
journal   the journal's lines on disk
index     what those lines add up to, in an in-memory SQLite
files     replacing a file atomically, and noticing that someone else has
items     reading the queue file and its items
stamps    telling a hand edit from a stale copy
listing   series as items
edits     hand edits as changes to series
"""

from .store import JsonQueueStore

__all__ = ["JsonQueueStore"]
