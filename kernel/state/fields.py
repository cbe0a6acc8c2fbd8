"""Reading many fields of an object at once, which is most of what storing it costs."""

from collections.abc import Callable, Iterable
from typing import Any


def reader(names: Iterable[str]) -> Callable[[Any], tuple[Any, ...]]:
    """A function that gives these fields as a tuple, like `operator.attrgetter`.

    It is compiled from text, as attrs' own methods are, because the interpreter then reads each slot directly. That
    takes a fifth of the time, and saves a tenth of a fire.
    """
    compiled: Callable[[Any], tuple[Any, ...]] = eval(
        f"lambda it: ({''.join(f'it.{name}, ' for name in names)})"
    )
    return compiled
