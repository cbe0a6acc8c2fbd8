"""Creating the tables, in one transaction and one node at a time."""

from ....kernel.errors import StoreError
from ..schema import FORMAT, statements
from .address import Address
from .beginning import MIGRATING, begin_sql, check_format
from .links import Links

OLDEST_SERVER = 13

TYPES = {
    "new_key": "BIGINT PRIMARY KEY",
    "key": "BIGINT PRIMARY KEY",
    "text": 'TEXT COLLATE "C"',
    "and_n": ", n",
    "folded_name": "lower(name)",  # which folds ASCII alone, in the C collation
    "by_key": " WITH (fillfactor = 90)",
}

# Each fire leaves dead entries at the front of these tables' indexes, so vacuum must not wait for the usual 20%.
STORAGE = (
    "ALTER TABLE states SET (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.01)",
    "ALTER TABLE lines SET (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.01)",
    "ALTER TABLE runs SET (autovacuum_vacuum_scale_factor = 0.05)",
    "ALTER TABLE events SET (autovacuum_vacuum_scale_factor = 0.05)",
)
_CREATE = (
    *statements(TYPES),
    *STORAGE,
    "CREATE SEQUENCE series_numbers",
    "CREATE TABLE wakeful_store (format INTEGER PRIMARY KEY, commits BIGINT NOT NULL)",
    f"INSERT INTO wakeful_store VALUES ({FORMAT}, 0)",
)


def prepare(links: Links, address: Address) -> int:
    """Creates the store if there is none, and returns its format. One that exists is left as it is."""
    schema, patience = address.schema, MIGRATING.statement
    opening = [
        *begin_sql(schema, MIGRATING._replace(lock=patience), lock=address.key("schema")),
        "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'), "
        f"EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}'), "
        "ARRAY(SELECT relname::text FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace "
        f"WHERE nspname = '{schema}')",
    ]
    with links.started(opening, patience) as (link, ((version, encoding, exists, tables),)):
        if version < OLDEST_SERVER:
            raise StoreError(f"{link.name} is PostgreSQL {version}. Use {OLDEST_SERVER} or later.")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(
                f"{link.name} has the encoding {encoding}, which cannot hold all text. "
                "Use a database created with ENCODING 'UTF8'."
            )
        if not tables:
            link.script([*([] if exists else [f'CREATE SCHEMA "{schema}"']), *_CREATE, "COMMIT"], patience)
            return FORMAT
        if "wakeful_store" not in tables:
            raise StoreError(
                f"The schema {schema} in {link.name} holds another program's tables. "
                "Give wakeful one of its own, with ?schema=NAME in the URL."
            )
        found: int = link.script([f'SELECT max(format) FROM "{schema}".wakeful_store'], patience)[0][0]
        check_format(link.name, found)
        return found
