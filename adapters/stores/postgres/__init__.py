"""The store for many nodes. PostgreSQL does all the coordination.

address       the URL, and a name for it that holds no password
link          one connection: statements out, rows back, under a deadline
links         a store's connections
beginning     how a transaction begins: its time limits, and the lock that a write takes
transaction   the shared SQL, with its writes held back and sent together
statistics    keeping the planner informed of a table that fills again
schema        creating the tables
older         a store of format 1: reading it, and migrating it
store         beginning and committing, and polling for changes
listening     hearing of changes sooner
"""

from ....kernel.errors import StoreError
from ...hosting.extras import missing_extra

try:
    import psycopg  # noqa: F401
except ImportError as error:
    raise StoreError(str(missing_extra("A PostgreSQL store", "postgres"))) from error

from .store import PostgresStore

__all__ = ["PostgresStore"]
