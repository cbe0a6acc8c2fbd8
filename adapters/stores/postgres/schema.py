"""Creating and migrating the tables, in one transaction and one node at a time."""

from ....kernel.errors import StoreError
from ..schema import FORMAT
from ..sql import SCHEMA
from .address import Address
from .link import Link

OLDEST_SERVER = 13
PATIENCE = 600.0  # a migration may have to rewrite a large table

# STEPS[i] takes a store from format i to format i + 1.
STEPS = (
    SCHEMA.format(new_key="BIGINT PRIMARY KEY", key="BIGINT PRIMARY KEY", text='TEXT COLLATE "C"')
    # Each fire leaves dead entries at the front of the due index, so vacuum must not wait for the usual 20%.
    + """;
    ALTER TABLE progress SET (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.01);
    ALTER TABLE runs SET (autovacuum_vacuum_scale_factor = 0.05);
    CREATE SEQUENCE series_numbers;
    CREATE TABLE wakeful_store (format INTEGER PRIMARY KEY, commits BIGINT NOT NULL);
    INSERT INTO wakeful_store VALUES (0, 0)
    """,
)


def prepare(link: Link, address: Address, begin: str) -> None:
    """Brings the schema to this format, or raises and leaves it as it is."""
    schema = address.schema
    version, encoding, exists, tables = link.run(
        [
            begin,
            "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = 0",
            f"SELECT pg_advisory_xact_lock({address.key('schema')})",
            "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'), "
            f"EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}'), "
            "ARRAY(SELECT relname::text FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace "
            f"WHERE nspname = '{schema}')",
        ],
        PATIENCE,
    )[0]
    if version < OLDEST_SERVER:
        raise StoreError(f"{link.name} is PostgreSQL {version}. Use {OLDEST_SERVER} or later.")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise StoreError(
            f"{link.name} has the encoding {encoding}, which cannot hold all text. "
            "Use a database created with ENCODING 'UTF8'."
        )
    if tables and "wakeful_store" not in tables:
        raise StoreError(
            f"The schema {schema} in {link.name} holds another program's tables. "
            "Give wakeful one of its own, with ?schema=NAME in the URL."
        )
    found = link.run([f'SELECT max(format) FROM "{schema}".wakeful_store'], PATIENCE)[0][0] if tables else 0
    check_format(link.name, found)
    statements = [] if exists else [f'CREATE SCHEMA "{schema}"']
    if found < FORMAT:
        statements += [*STEPS[found:FORMAT], f"UPDATE wakeful_store SET format = {FORMAT}"]
    link.run([*statements, "COMMIT"], PATIENCE)


def check_format(name: str, found: int | None) -> None:
    if found is None:
        raise StoreError(f"{name} is damaged: its table wakeful_store is empty. Restore it from a backup.")
    if found > FORMAT:
        raise StoreError(
            f"{name} has format {found}, and this wakeful reads up to {FORMAT}. Upgrade wakeful."
        )
