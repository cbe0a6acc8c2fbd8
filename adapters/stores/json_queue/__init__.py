"""The JSON queue: a readable file of items in jcode's shape, and a journal that owns the running state.

store        the `Store`: catching up, and when each file is rewritten
journal      the journal's lines on disk
index        what those lines add up to, in an in-memory SQLite
format1      the same for a journal of format 1
files        the write lock, replacing a file atomically, and noticing that someone else has
items        reading the queue file and its items
stamps       telling a hand edit from a stale copy
listing      series as items
definitions  items as schedules
moving_times times such as "in 10m", which are read once
chains       the order of items that follow one another
edits        which series an edited file changes
changing     one item's change, as the commands that make it
"""

from .store import JsonQueueStore

__all__ = ["JsonQueueStore"]
