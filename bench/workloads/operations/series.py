"""Making, finding, changing and ending series."""

from datetime import UTC, datetime

from wakeful import After, Calendar, Every, OnSignal, Schedule

from .operation import Operation, by_name

RULE = "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;BYHOUR=17"


def _listing(title: str, tool: str = "", **asked: str) -> Operation:
    return Operation(
        title,
        lambda s, a: s.list(limit=50, **asked),
        "schedule ls " + " ".join(f"--{name} '{value}'" for name, value in asked.items()),
        "GET /api/schedules?limit=50"
        + "".join(f"&{name}={v.replace(' ', '+')}" for name, v in asked.items()),
        tool,
    )


def _search(title: str, words: str) -> Operation:
    return _listing(f"search, {title}", f'{{"action": "list", "name": "{words}"}}', search=words)


def _creating(title: str, trigger, option: str, kind: str, value: str) -> Operation:
    item = f'{{"kind": "{kind}", "value": "{value}", "debounce": ""}}'
    return Operation(
        f"create {title}",
        lambda s, a: s.add(Schedule(trigger(a), "Check.", name=f"{a.name}-{kind}")),
        f"schedule create --name $name-{kind} --{option.replace('_', '-')} {value} --message Check.",
        f'POST /api/schedules {{"name": "$name-{kind}", "{option}": "{value}", "prompt": "Check."}}',
        f'{{"action": "create", "name": "$name-{kind}", "task": "Check $name, {kind}.", "triggers": [{item}]}}',
    )


MAKING = [
    Operation(
        "create",
        lambda s, a: s.add(Schedule(Every("1d"), "Check.", name=a.name)),
        "schedule create --name $name --interval 1d --message Check.",
        'POST /api/schedules {"name": "$name", "interval": "1d", "prompt": "Check."}',
        '{"action": "create", "name": "$name", "task": "Check $name.", "repeat_every_minutes": 1440}',
        needed=True,
    ),
    _creating("on a calendar", lambda a: Calendar(RULE), "calendar", "calendar", RULE),
    _creating("on a signal", lambda a: OnSignal("approved"), "on_signal", "signal", "approved"),
    _creating("after a series", lambda a: After(a.name), "after_series", "after_ok", "$name"),
    Operation(
        "preview",
        lambda s, a: s.preview_add(Schedule(Calendar(RULE), "Check.")),
        f"next --calendar {RULE}",
        f'POST /api/preview {{"calendar": "{RULE}", "prompt": "Check."}}',
    ),
    Operation(
        "apply",
        lambda s, a: s.routines.apply(
            [Schedule(Every("1d"), f"Check {a.name}.", name="routine")], source="code"
        ),
        "apply $folder/routines.toml",
        r'POST /api/apply {"text": "[routines.posted]\ninterval = \"1d\"\nprompt = \"Check $name.\""}',
    ),
    Operation(
        "edit",
        lambda s, a: s.update(a.name, prompt="Check again."),
        "schedule edit $name --message Again.",
        'PATCH /api/schedules/$name {"prompt": "Check again."}',
        by_name("update", ', "task": "Check $name again."'),
    ),
    Operation(
        "pause",
        lambda s, a: s.pause(a.name),
        "schedule pause $name",
        "POST /api/schedules/$name/pause",
        by_name("pause"),
        needed=True,
    ),
    Operation(
        "resume",
        lambda s, a: s.resume(a.name),
        "schedule resume $name",
        "POST /api/schedules/$name/resume",
        by_name("resume"),
        needed=True,
    ),
]

FINDING = [
    Operation(
        "show",
        lambda s, a: s.get(a.name),
        "schedule show $name",
        "GET /api/schedules/$name",
        by_name("list"),
    ),
    Operation("forecast", None, http="GET /api/schedules/$name/forecast"),
    _listing("list 50", '{"action": "list"}'),
    Operation(
        "list a late page",
        lambda s, a: s.list(limit=50, after=a.old),
        "schedule ls --after $old",
        "GET /api/schedules?limit=50&after=$old",
    ),
    _listing("list by status", status="paused"),
    _listing("list by owner", owner="owner-0"),
    _listing("list those that fail", health="failing"),
    _listing("list those that wait", health="waiting"),
    _listing("list the newest", order="newest"),
    _listing("list by name", order="name"),
    _listing("list by next run", order="next"),
    _listing("list the paused by name", status="paused", order="name"),
    _search("no match", "needle"),
    _search("a word that all have", "queue"),
    _search("a short beginning", "s"),
    _search("two words that never meet", "queue check"),
    _listing("search, by next run", search="queue", order="next"),
    Operation("upcoming", lambda s, a: s.upcoming()),
    Operation("waiting", lambda s, a: s.waiting()),
    Operation(
        "count those due", lambda s, a: s.due_between([datetime.now(UTC), datetime(2200, 1, 1, tzinfo=UTC)])
    ),
]

ENDING = [
    Operation(
        "cancel",
        lambda s, a: s.cancel(a.name),
        "schedule cancel $name",
        "POST /api/schedules/$name/cancel",
        by_name("cancel"),
    ),
    Operation(
        "destroy", lambda s, a: s.destroy(a.name), "schedule destroy -y $name", "DELETE /api/schedules/$name"
    ),
]
