"""The little statistics that the benchmarks and the soak share."""

from collections.abc import Iterable
from math import ceil


def percentile(values: Iterable[float], rank: float) -> float:
    """By nearest rank, so the result is always one of the values."""
    ordered = sorted(values)
    return ordered[max(ceil(len(ordered) * rank / 100) - 1, 0)]
