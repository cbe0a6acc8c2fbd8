"""Values as people say them."""

from datetime import timedelta

COUNT_LIMIT = 10_000  # the counts in a `Health` that could take long stop here


def count_text(count: int) -> str:
    """One that has stopped at the limit says so."""
    return f"{count:,}{'+' * (count == COUNT_LIMIT)}"


def spelled(span: timedelta) -> str:
    """ "1 hour 30 minutes"."""
    parts, seconds = [], span.total_seconds()
    for name, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        count, seconds = divmod(seconds, size)
        parts += [f"{count:g} {name}{'s' * (count != 1)}"] * (count > 0)
    return " ".join(parts + [f"{seconds:g} second{'s' * (seconds != 1)}"] * (seconds > 0 or not parts))
