"""Reading a store's URL. No error here quotes it, since a mistyped password may be any part of it."""

import re
from contextlib import suppress
from hashlib import blake2b
from typing import Any
from urllib.parse import unquote

import psycopg
from attrs import field, frozen
from psycopg.conninfo import conninfo_to_dict

from ....kernel.errors import InvalidInput

DEFAULT_SCHEMA = "wakeful"

# The URL may override these. They bound how long a vanished server goes unnoticed.
_DEFAULTS = {
    "fallback_application_name": "wakeful",
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
# Stricter than libpq, which takes the tail of a password with a bare @ or / for the host or the database.
_URL = re.compile(
    r"""(?i:postgres(?:ql)?)://
    (?P<place>
        (?: [^@/:?]* (?: : (?![^@/]*\?\w+=) [^@/]* )? @ )?   # user and password
        [^@/?]* (?: / [^@?]* )?                              # hosts and database
    )
    (?: \? (?P<options>.*) )?""",
    re.VERBOSE,
)
_FORM = (
    "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with a number for the port and only libpq's "
    "options or schema=NAME after a '?'. In a password, write @ as %40, / as %2F, % as %25, & as %26 "
    "and a space as %20."
)


@frozen
class Address:
    name: str
    schema: str
    options: dict[str, Any] = field(repr=False)

    def key(self, purpose: str) -> int:
        """A number for an advisory lock or a channel, which other schemas of the database do not share."""
        return int.from_bytes(blake2b(f"wakeful {self.schema} {purpose}".encode(), digest_size=7).digest())


def parse_address(url: str, schema: str | None = None) -> Address:
    options: dict[str, Any] | None = None
    if parts := _URL.fullmatch(url.strip()):
        pairs = [pair for pair in (parts["options"] or "").split("&") if pair]
        named = [unquote(pair.removeprefix("schema=")) for pair in pairs if pair.startswith("schema=")]
        schema = next(reversed(named), DEFAULT_SCHEMA) if schema is None else schema
        rest = "&".join(pair for pair in pairs if not pair.startswith("schema="))
        rest = rest.replace("@", "%40")
        with suppress(psycopg.Error, UnicodeError):  # libpq's message would quote the password
            options = conninfo_to_dict(f"postgresql://{parts['place']}{'?' if rest else ''}{rest}")
    if options is None or schema is None or not re.fullmatch("[0-9,]*", options.get("port", "")):
        raise InvalidInput("store", f"the PostgreSQL URL cannot be read. {_FORM}")
    if not re.fullmatch("(?!pg_)[a-z_][a-z0-9_]{0,62}", schema):
        raise InvalidInput(
            "store",
            "its schema must be 1 to 63 lower-case letters, digits and underscores, and start with neither "
            "a digit nor pg_.",
        )
    return Address(_name(options, schema), schema, {**_DEFAULTS, **options, "client_encoding": "UTF8"})


def _name(options: dict[str, Any], schema: str) -> str:
    user = f"{options['user']}@" if options.get("user") else ""
    host = options.get("host") or options.get("hostaddr") or ""
    port = f":{options['port']}" if options.get("port") else ""
    query = "" if schema == DEFAULT_SCHEMA else f"?schema={schema}"
    return f"postgresql://{user}{host}{port}/{options.get('dbname', '')}{query}"
