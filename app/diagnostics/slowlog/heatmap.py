"""Count queries by time and latency, in bounded memory however long the log runs."""

from bisect import bisect_right
from collections import defaultdict

import msgspec

_FLOORS_S = (0.0, *(float(f"{digit}e{power}") for power in range(-5, 4) for digit in (1, 2, 5)))
# Each step divides the next, so columns merge without splitting a count.
_STEPS_S = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, *(86_400 << n for n in range(20)))
_MAX_CELLS = 20_000


class Band(msgspec.Struct):
    """Queries that took `from_s` or longer, but less than the band above: a count for each column."""

    from_s: float
    counts: list[int]


class HeatMap(msgspec.Struct):
    """Columns of `step_s` seconds from the Unix time `start_s`, and bands from the slowest down."""

    start_s: int
    step_s: int
    bands: list[Band]


class HeatCounter:
    """Starts with a column a second, and widens its columns whenever it holds too many cells."""

    def __init__(self) -> None:
        self._step_s = _STEPS_S[0]
        self._cells: defaultdict[tuple[int, int], int] = defaultdict(int)

    def add(self, at_s: int, query_s: float) -> None:
        self._cells[at_s // self._step_s, bisect_right(_FLOORS_S, query_s) - 1] += 1
        if len(self._cells) > _MAX_CELLS:
            self._widen()

    def finish(self, max_columns: int) -> HeatMap | None:
        """Return the finest map that fits in `max_columns`, at least 2, or None if nothing was added."""
        if not self._cells:
            return None
        while len(columns := self._span(0)) > max_columns:
            self._widen()
        bands = [
            Band(_FLOORS_S[band], [self._cells.get((column, band), 0) for column in columns])
            for band in reversed(self._span(1))
        ]
        return HeatMap(columns.start * self._step_s, self._step_s, bands)

    def _span(self, axis: int) -> range:
        used = [cell[axis] for cell in self._cells]
        return range(min(used), max(used) + 1)

    def _widen(self) -> None:
        step_s = _STEPS_S[_STEPS_S.index(self._step_s) + 1]
        cells: defaultdict[tuple[int, int], int] = defaultdict(int)
        for (column, band), count in self._cells.items():
            cells[column * self._step_s // step_s, band] += count
        self._step_s, self._cells = step_s, cells
