"""The start of a trigger that needs one and was given none."""

from ..state.spec import Definition


def pinned(new: Definition, old: Definition | None, now: int) -> Definition:
    """`new`, as it is stored. `old` is what the series has had until now."""
    return new
