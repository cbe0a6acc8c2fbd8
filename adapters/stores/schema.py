"""The tables and indexes that SQLite and PostgreSQL share. `kernel.state.rows` says what each column holds."""

from collections.abc import Sequence

FORMAT = 2

# The rows of some partial indexes. A query repeats the condition, which is how a planner knows that the index will do.
FOR_A_CAUSE = "wake_at IS NOT NULL AND waits_for >= 'A'"
UNSUCCESSFUL = "outcome <> 'ok' AND outcome <> 'silent'"
NAMED_LANE = "lane > '@'"
PAID = "usd > 0"

# `{key}` and `{new_key}` are the dialect's types for a series' number, and `{text}` compares byte by byte. `{and_n}`
# ends an index with that number, where the dialect does not do so itself. `{folded_name}` is `name` in any ASCII case,
# and `{by_key}` suits a table of short rows that are read by their key.
# A series has two rows, so that a fire rewrites a short one however long the prompt is.
TABLES = {
    "schedules": """
        CREATE TABLE schedules (
            n {new_key}, id {text} NOT NULL UNIQUE, status {text} NOT NULL, created_at BIGINT NOT NULL,
            lineage {text} NOT NULL, name {text} NOT NULL, owner {text} NOT NULL, mission {text} NOT NULL,
            session {text} NOT NULL, prompt {text} NOT NULL, metadata {text} NOT NULL, rules {text} NOT NULL,
            anchor BIGINT, finished_at BIGINT, boot INTEGER NOT NULL
        );
        CREATE INDEX schedules_status ON schedules (status, n);
        CREATE INDEX schedules_named ON schedules (name, owner, status, n) WHERE name <> '';
        CREATE INDEX schedules_hosts ON schedules (name, status, n) WHERE name <> '' AND owner <> '' AND lineage = '';
        CREATE INDEX schedules_owner ON schedules (owner, status, n) WHERE owner <> '';
        CREATE INDEX schedules_mission ON schedules (mission, n) WHERE mission <> '';
        CREATE INDEX schedules_finished ON schedules (finished_at) WHERE finished_at IS NOT NULL;
        CREATE INDEX schedules_by_name ON schedules ({folded_name}{and_n});
        CREATE INDEX schedules_boot ON schedules (n) WHERE boot = 1
    """,
    # See `word_index`.
    "words": """
        CREATE TABLE words (
            block BIGINT NOT NULL, term {text} NOT NULL, members {text} NOT NULL, PRIMARY KEY (block, term)
        ){by_key}
    """,
    # Without `waits_for` in `states_owned`, SQLite prefers `states_line`, and reads all of a lane's queue.
    "states": """
        CREATE TABLE states (
            n {key}, waits_for {text} NOT NULL, owner {text} NOT NULL, priority INTEGER NOT NULL, wake_at BIGINT,
            expires_at BIGINT, node {text} NOT NULL, turn {text} NOT NULL, ledger {text} NOT NULL,
            state {text} NOT NULL, failing INTEGER NOT NULL DEFAULT 0
        );
        CREATE INDEX states_line ON states (waits_for, owner, priority, wake_at{and_n}) WHERE wake_at IS NOT NULL;
        CREATE INDEX states_owned ON states (waits_for, wake_at{and_n})
            WHERE wake_at IS NOT NULL AND waits_for < 'A' AND owner <> '';
        CREATE INDEX states_waiting ON states (wake_at{and_n}) WHERE {FOR_A_CAUSE};
        CREATE INDEX states_failing ON states (n) WHERE failing = 1;
        CREATE INDEX states_expiry ON states (expires_at) WHERE expires_at IS NOT NULL;
        CREATE INDEX states_node ON states (node) WHERE node <> '';
        CREATE INDEX states_turn ON states (turn) WHERE turn <> ''
    """,
    # A line is `ready` once its first series has been seen to be due. That lets one index find the lines that fall
    # due, by time, and another those to serve next, by turn, with no sorting however many owners there are.
    "lines": """
        CREATE TABLE lines (
            waits_for {text} NOT NULL, owner {text} NOT NULL, priority INTEGER NOT NULL, first_at BIGINT,
            served BIGINT NOT NULL, ready INTEGER NOT NULL, PRIMARY KEY (waits_for, owner, priority)
        );
        CREATE INDEX lines_time ON lines (waits_for, ready, first_at);
        CREATE INDEX lines_turn ON lines (waits_for, priority, served, first_at) WHERE ready = 1;
        CREATE INDEX lines_empty ON lines (priority) WHERE first_at IS NULL
    """,
    "waits": """
        CREATE TABLE waits (cause {text} PRIMARY KEY, look_at BIGINT, body {text} NOT NULL);
        CREATE INDEX waits_time ON waits (look_at) WHERE look_at IS NOT NULL
    """,
    "accounts": """
        CREATE TABLE accounts (
            scope {text} NOT NULL, node {text} NOT NULL, served BIGINT NOT NULL, at BIGINT NOT NULL,
            body {text} NOT NULL, PRIMARY KEY (scope, node)
        )
    """,
    # A run of the default agent that works and costs nothing enters only `runs_at`. The outcome and lane at the end
    # of an index let a query pass over runs without reading their rows.
    "runs": """
        CREATE TABLE runs (
            n BIGINT NOT NULL, ordinal BIGINT NOT NULL, at BIGINT NOT NULL, body {text} NOT NULL,
            outcome {text} NOT NULL DEFAULT 'ok', usd BIGINT NOT NULL DEFAULT 0, lane {text} NOT NULL DEFAULT '',
            PRIMARY KEY (n, ordinal)
        );
        CREATE INDEX runs_at ON runs (at, n, ordinal, outcome, lane);
        CREATE INDEX runs_outcome ON runs (outcome, at, n, ordinal) WHERE {UNSUCCESSFUL};
        CREATE INDEX runs_lane ON runs (lane, at, n, ordinal) WHERE {NAMED_LANE};
        CREATE INDEX runs_cost ON runs (usd, at, n, ordinal, outcome, lane) WHERE {PAID}
    """,
    "logs": """
        CREATE TABLE logs (
            n BIGINT NOT NULL, ordinal BIGINT NOT NULL, part BIGINT NOT NULL, at BIGINT NOT NULL, body {text} NOT NULL,
            PRIMARY KEY (n, ordinal, part)
        )
    """,
    "transcripts": """
        CREATE TABLE transcripts (
            position {key}, session {text} NOT NULL, n BIGINT NOT NULL, ordinal BIGINT NOT NULL, at BIGINT NOT NULL,
            body {text} NOT NULL
        );
        CREATE INDEX transcripts_session ON transcripts (session, position);
        CREATE INDEX transcripts_run ON transcripts (n, ordinal) WHERE n > 0
    """,
    "signals": """
        CREATE TABLE signals (
            position {key}, name {text} NOT NULL, owner {text} NOT NULL, id {text} NOT NULL, at BIGINT NOT NULL,
            body {text} NOT NULL
        );
        CREATE INDEX signals_feed ON signals (owner, name, position);
        CREATE INDEX signals_id ON signals (id, owner, name) WHERE id <> '';
        CREATE INDEX signals_at ON signals (at)
    """,
    "inbox": """
        CREATE TABLE inbox (
            id {text} PRIMARY KEY, kind {text} NOT NULL, session {text} NOT NULL, n BIGINT NOT NULL,
            ordinal BIGINT NOT NULL, at BIGINT NOT NULL, ready_at BIGINT NOT NULL, body {text} NOT NULL,
            owner {text} NOT NULL DEFAULT ''
        );
        CREATE INDEX inbox_kind ON inbox (kind, id);
        CREATE INDEX inbox_ready ON inbox (kind, ready_at, id);
        CREATE INDEX inbox_session ON inbox (session, kind, id) WHERE session <> '';
        CREATE INDEX inbox_report ON inbox (n, ordinal) WHERE kind IN ('report', 'acked-report');
        CREATE INDEX inbox_owner ON inbox (owner, kind, id) WHERE owner <> ''
    """,
    "events": """
        CREATE TABLE events (position {key}, at BIGINT NOT NULL, owner {text} NOT NULL, body {text} NOT NULL);
        CREATE INDEX events_owner ON events (owner, position) WHERE owner <> ''
    """,
    "notes": "CREATE TABLE notes (key {text} PRIMARY KEY, at BIGINT NOT NULL, value {text} NOT NULL)",
}


# Only a listing by name, or of runs by more than time, needs these.
LISTING_INDEXES = ("schedules_by_name", "runs_outcome", "runs_lane", "runs_cost")


def indexes(types: dict[str, str], names: Sequence[str]) -> list[str]:
    """What creates these indexes."""
    starts = tuple(f"CREATE INDEX {name} " for name in names)
    return [each for each in statements(types) if each.startswith(starts)]


def statements(types: dict[str, str], *tables: str) -> list[str]:
    """What creates these tables, or all, in a dialect that has these `types`."""
    names = types | {
        "FOR_A_CAUSE": FOR_A_CAUSE,
        "UNSUCCESSFUL": UNSUCCESSFUL,
        "NAMED_LANE": NAMED_LANE,
        "PAID": PAID,
    }
    return [each.strip() for table in tables or TABLES for each in TABLES[table].format(**names).split(";")]
