"""HTTP's Retry-After header."""

import time
from datetime import UTC
from email.utils import parsedate_to_datetime

LONGEST = 30 * 86_400


def seconds_asked(header: str) -> float | None:
    """The wait that a number of seconds or a date asks for, up to 30 days. None if it is neither."""
    value = header.strip()
    try:
        if value.replace(".", "", 1).isdecimal():
            seconds = float(value)
        else:
            moment = parsedate_to_datetime(value)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), LONGEST)
