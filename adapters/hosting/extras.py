"""What is raised when an optional dependency is not installed."""

from ...kernel.errors import WakefulError


class MissingExtra(WakefulError, ImportError):
    """Its message names the extra, and how to install it."""


def missing_extra(what: str, extra: str) -> MissingExtra:
    return MissingExtra(f'{what} needs the extra "{extra}". From a checkout: pip install ".[{extra}]"')
