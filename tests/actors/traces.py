"""Looks for what is left of someone, without wakeful's help."""

import re

from tests.released.cases import pg_dump


def traces(word, folder, store=None):
    """The files under `folder` whose name or bytes hold `word`, and the lines that do in a PostgreSQL `store`."""
    in_names = re.sub(r"\W", "_", word)
    found = [
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if in_names in path.name or (path.is_file() and word.encode() in path.read_bytes())
    ]
    dump = pg_dump(store) if isinstance(store, str) else ""
    return found + [line for line in dump.splitlines() if word in line]
