"""Why a run failed, as a series' user may read it.

A reason is often an exception's or a program's own text, which can hold the host's keys, addresses and paths. Those are
known by their form, and a word that may be one is hidden whole. The operator's alerts and history keep the full text.
"""

import re

HIDDEN = "[hidden]"

_LONGEST_WORD = 200
_PUNCTUATION = "\"'`()[]{}<>,.:;!?"

_WORD = re.compile(r"[!-~]+")  # ASCII alone, since some scripts have no spaces
_FRAME = re.compile(r'^[ |]{0,40}File ".*\n(?:[ |]{4}.*\n)*', re.MULTILINE)  # of a traceback, with its code
_LABELLED = re.compile(
    r"""( (?:password|passwd|pwd|secret|token|key|authorization|cookie|credentials?|host|user)
          ["']? \s? [:=] \s? (?:bearer\s|basic\s)?
        | bearer\s )
        ( "[^"\n]*" | '[^'\n]*' | \S+ )""",
    re.IGNORECASE | re.VERBOSE,
)
_PLACE = re.compile(
    r""" :// | \w@\w                                   # a URL; a login or a mailbox
       | (?<!\w)/[^/]+/ | ~/ | \b[a-z]:\\ | \\\\\w     # a path
       | \d+\.\d+\.\d+\.\d | \w::\d | [a-z]:\d{2,5}\b  # an address, or a host and its port
       | \w\.[\w-]+\.[a-z]{2} | \w\.(?:com|net|org|io|internal|local|lan|svc)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_KEY = re.compile(r"\bsk-|(?=[\w+/=*-]*\d)(?=[\w+/=*-]*[a-z])[\w+/=*-]{16}|[a-z\d]{32}", re.IGNORECASE)
_OWN_ID = re.compile(r"(?:recur|sched)_[0-9a-f]+(?:[:-]\d+)?")  # of a series, a run or a spawned session


def redacted(text: str) -> str:
    return _LABELLED.sub(rf"\1{HIDDEN}", _WORD.sub(_word, _FRAME.sub("", text)))


def _word(found: re.Match[str]) -> str:
    word = found[0].strip(_PUNCTUATION)
    if _OWN_ID.fullmatch(word):
        return found[0]
    if len(word) > _LONGEST_WORD or _PLACE.search(word) or _KEY.search(word):
        return found[0].replace(word, HIDDEN)
    return found[0]
