"""Values as people say them."""

from datetime import timedelta


def spelled(span: timedelta) -> str:
    """ "1 hour 30 minutes"."""
    parts, seconds = [], span.total_seconds()
    for name, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        count, seconds = divmod(seconds, size)
        parts += [f"{count:g} {name}{'s' * (count != 1)}"] * (count > 0)
    return " ".join(parts + [f"{seconds:g} second{'s' * (seconds != 1)}"] * (seconds > 0 or not parts))
