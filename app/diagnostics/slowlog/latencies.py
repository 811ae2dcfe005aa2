"""Percentiles of any number of query times, in a few kilobytes."""

import math
from array import array
from bisect import bisect_left
from itertools import accumulate

EXACT_UP_TO = 512
_SMALLEST_S = 1e-6
_BUCKETS_PER_E = 51  # A bucket is 2% wide, so its middle is within 1% of all that it holds.
_BUCKETS = 1500  # From a microsecond to two months.


class Latencies:
    """Keeps the first times as they are, and turns to a logarithmic histogram when they grow many."""

    __slots__ = ("_buckets", "_recent")

    def __init__(self) -> None:
        self._recent = array("d")
        self._buckets = array("I")

    def add(self, seconds: float) -> None:
        self._recent.append(seconds)
        if len(self._recent) > EXACT_UP_TO:
            self._fold()

    def at_rank(self, rank: int) -> float:
        """Return the `rank`-th shortest time, counted from 1: exact for few times, else within 1%."""
        if not self._buckets:
            return sorted(self._recent)[rank - 1]
        self._fold()
        bucket = bisect_left(list(accumulate(self._buckets)), rank)
        return _SMALLEST_S * math.exp((bucket - 0.5) / _BUCKETS_PER_E) if bucket else 0.0

    def _fold(self) -> None:
        buckets = self._buckets = self._buckets or array("I", [0]) * _BUCKETS
        for seconds in self._recent:
            bucket = 1 + int(math.log(seconds / _SMALLEST_S) * _BUCKETS_PER_E) if seconds >= _SMALLEST_S else 0
            buckets[bucket if bucket < _BUCKETS else -1] += 1
        del self._recent[:]
