"""The store for many nodes. PostgreSQL does all the coordination.

address       the URL, and a name for it that holds no password
link          one connection: statements out, rows back, under a deadline
schema        creating and migrating the tables
transaction   the shared SQL, plus row locks and batched writes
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
