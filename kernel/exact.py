"""Reading JSON that a person or a client wrote, without rounding a whole number in it."""

import re
from typing import Any

from . import codec

_STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"|([-0-9][-+.0-9eE]*+)')
_LONG_DIGITS = re.compile("[0-9]{19}")
_WHOLE_NUMBERS = range(-(2**63), 2**64)


class NumberTooLarge(ValueError):
    pass


def loads(text: str) -> Any:
    """As `codec.loads`, which would make a float of a whole number past 64 bits."""
    value = codec.loads(text)
    for number in _STRING_OR_NUMBER.findall(text) if _LONG_DIGITS.search(text) else ():
        if number.removeprefix("-").isdigit() and int(number) not in _WHOLE_NUMBERS:
            raise NumberTooLarge(
                f"{number} is past 64 bits, and would be rounded. Write it in quotes, as text."
            )
    return value
