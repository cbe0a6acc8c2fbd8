"""A child's environment: what it is told of its run, and what it is not given."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

import anyio

from ...kernel import codec
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import Budget
from ...kernel.model.wake import Wake
from ..display.views import view

MAX_VARIABLE = 100_000  # bytes. Linux starts no program that has a variable of over 128 KiB.

_SIGNALS_FILE = "WAKEFUL_SIGNALS_FILE"

CA_BUNDLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_FOR_ANY_SCOUT = (
    *("LANG", "LANGUAGE", "LC_*", "LOCALE_ARCHIVE", "TZ", "TZDIR", "WAKEFUL_TZ"),
    *("HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR"),
    *("PATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV", "PYENV_VERSION"),
    *_PROXIES,
    *map(str.lower, _PROXIES),
    *CA_BUNDLES,
)
_DATABASE = re.compile(r"postgres(ql)?(\+\w+)?://|\b(dbname|password)\s*=", re.IGNORECASE)

# Nothing can be made there. Otherwise `wakeful` in a scout would write a new store that ends with the run.
_NO_STORE = "/run/a-scout-has-no-store/schedules.db"


def name_patterns(keep_env: Iterable[str]) -> tuple[str, ...]:
    """`keep_env` as a host gave it, checked."""
    if isinstance(keep_env, str):
        raise InvalidInput("keep_env", f"it takes a list of names. Write [{keep_env!r}].")
    for pattern in (patterns := tuple(keep_env)):
        if not isinstance(pattern, str) or not pattern or "=" in pattern:
            raise InvalidInput(
                "keep_env", f"{shown(pattern)} is not a variable's name. Write it like GH_TOKEN or AWS_*."
            )
    return patterns


def for_ship(added: Mapping[str, str], store: str | None) -> dict[str, str]:
    return _inherited() | ({} if store is None else {"WAKEFUL_STORE": store}) | dict(added)


def for_scout(added: Mapping[str, str], keep_env: Iterable[str], scratch: str) -> dict[str, str]:
    patterns = (*_FOR_ANY_SCOUT, *name_patterns(keep_env))
    kept = {
        name: value
        for name, value in _inherited().items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    }
    return {
        name: value
        for name, value in (kept | dict(added)).items()
        if not (name.startswith("PG") or _DATABASE.search(value))
    } | {"TMPDIR": scratch, "WAKEFUL_SCRATCH": scratch, "WAKEFUL_STORE": _NO_STORE}


async def of_run(wake: Wake) -> dict[str, str]:
    told = {}
    for name, value in _run_variables(wake, await wake.budget_left()).items():
        if value is not None and len(os.fsencode(value)) > MAX_VARIABLE:
            wake.remark(f"{name} was not set, since it takes over {MAX_VARIABLE:,} bytes. Make it smaller.")
        elif value is not None:
            told[name] = value
    return told


async def write_signals(wake: Wake, folder: str) -> dict[str, str]:
    """They may be too large for a variable, so they go in a file. Returns the variable that names it."""
    if not wake.signals:
        return {}
    path = anyio.Path(folder, "signals.json")
    await path.write_bytes(codec.to_bytes(view(wake.signals)))
    return {_SIGNALS_FILE: str(path)}


def _run_variables(wake: Wake, left: Budget) -> dict[str, str | None]:
    return {
        "WAKEFUL_SESSION": wake.session,
        "WAKEFUL_KEY": wake.key,
        "WAKEFUL_SERIES": wake.series_id,
        "WAKEFUL_NAME": wake.name,
        "WAKEFUL_DUE_AT": wake.due_at.isoformat(),
        "WAKEFUL_BACKFILL": "1" if wake.backfill else None,
        "WAKEFUL_METADATA": codec.dumps(wake.metadata),
        "WAKEFUL_MODEL": wake.model,
        "WAKEFUL_ALLOW": None if wake.allow is None else ",".join(wake.allow),
        "WAKEFUL_BUDGET_USD": None if left.usd is None else f"{left.usd:.9f}".rstrip("0").rstrip("."),
        "WAKEFUL_BUDGET_TOKENS": None if left.tokens is None else str(left.tokens),
        "WAKEFUL_BUDGET_STEPS": None if left.steps is None else str(left.steps),
    }


_OF_AN_OUTER_RUN = {*_run_variables(Wake("", "", "", ""), Budget()), "WAKEFUL_SCRATCH", _SIGNALS_FILE}


def _inherited() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _OF_AN_OUTER_RUN and not _is_secret(name, value)
    }


def _is_secret(name: str, value: str) -> bool:
    ours = name.startswith("WAKEFUL_") and name.endswith(("TOKEN", "SECRET"))
    return ours or name.startswith("WAKEFUL_NOTIFY") or value.startswith("whsec_")
