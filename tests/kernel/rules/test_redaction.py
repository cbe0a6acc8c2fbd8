import pytest

from wakeful.kernel.rules.redaction import redacted


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("OperationalError: postgresql://app:hunter2@db/app is down.", "OperationalError: [hidden] is down."),
        ("for url 'https://example.com/v1?key=abc'", "for url '[hidden]'"),
        ("No such file: '/srv/app/config.yml'", "No such file: '[hidden]'"),
        ("cannot open ~/notes or C:\\app\\notes", "cannot open [hidden] or [hidden]"),
        ("Incorrect API key provided: sk-abcdef.", "Incorrect API key provided: [hidden]."),
        ("bad ghp_made0up1made2up3made4up", "bad [hidden]"),
        ("{'Authorization': 'Bearer abc'} or Bearer abc", "{'Authorization': [hidden]} or Bearer [hidden]"),
        ("host=db user=app PASSWORD='a b'", "host=[hidden] user=[hidden] PASSWORD=[hidden]"),
        ("at (10.0.0.7), redis:6379 and db.internal", "at ([hidden]), [hidden] and [hidden]"),
        ("someone@example.com exists", "[hidden] exists"),
        ("无法连接https://example.com/x请重试", "无法连接[hidden]请重试"),
        (
            'Traceback:\n  File "app.py", line 3, in f\n    log_in("hunter2")\nKeyError: 3',
            "Traceback:\nKeyError: 3",
        ),
    ],
)
def test_keys_addresses_and_paths_are_hidden(text, told):
    assert redacted(text) == told


@pytest.mark.parametrize(
    "text",
    [
        "UnexpectedModelBehavior: 429 Too Many Requests, for input/output",
        "it is outside the active hours 09:00-17:00 (America/Argentina/Buenos_Aires)",
        "recur_1b5b14816c074adb054ba59:12 reached its run budget of $0.50 at 2031-01-01 09:00:00 UTC.",
        "the key has expired. Run claude, and then /login.",
    ],
)
def test_what_explains_a_failure_stays(text):
    assert redacted(text) == text
