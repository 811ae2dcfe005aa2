"""The timeline of the three levels: when each tripped, for what, and when it recovered."""

import re
from collections import deque
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from app.domain.errors import Unavailable
from app.services.levels import Levels
from app.stores.clock import Clock
from app.stores.redis.control import Control

KEPT_PER_LEVEL = 100
_REASONS_KEPT = 8
_REASON_LENGTH = 240
_DOCUMENT = "trips"
_FIGURE = re.compile(r"(?<![\w:.-])\d+")  # a digit in a sale's id or in an address is no figure


class LevelChange(Struct, frozen=True):
    """From `at_ms` on, the level was tripped for these reasons. With none, it had recovered."""

    at_ms: int
    level: int
    reasons: list[str]


class Timeline(Struct):
    """Oldest first."""

    version: int = 0
    changes: list[LevelChange] = []


class Trips:
    def __init__(self, levels: Levels, control: Control, clock: Clock) -> None:
        self._levels = levels
        self._control = control
        self._clock = clock
        self._unsaved: list[LevelChange] = []

    def timeline(self) -> Timeline:
        return msgspec.json.decode(self._control.read(_DOCUMENT) or b"{}", type=Timeline)

    def record(self) -> None:
        """Note what has changed. Several keepers may: each change is kept once."""
        now_ms = self._clock.now_ms()
        seen = [
            LevelChange(now_ms, level.level, [why[:_REASON_LENGTH] for why in level.reasons[:_REASONS_KEPT]])
            for level in self._levels.overview().levels
        ]
        try:
            self._save([*self._unsaved, *seen])
        except Unavailable:
            # Redis's own outage is saved once it is back. Meanwhile the other levels cannot be seen.
            self._unsaved = extended(self._unsaved, seen[:1])
            raise

    def _save(self, seen: list[LevelChange]) -> None:
        saved = self.timeline()
        newer = Timeline(saved.version + 1, extended(saved.changes, seen))
        if newer.changes == saved.changes or not self._control.swap(
            _DOCUMENT, saved.version, newer.version, msgspec.json.encode(newer)
        ):
            self._unsaved = []


def extended(changes: Iterable[LevelChange], seen: Iterable[LevelChange]) -> list[LevelChange]:
    """Add the sightings that are news. The bound is for each level, so one that flaps erases no other's past."""
    by_level: dict[int, deque[LevelChange]] = {}
    for change in changes:
        by_level.setdefault(change.level, deque(maxlen=KEPT_PER_LEVEL)).append(change)
    for change in seen:
        past = by_level.setdefault(change.level, deque(maxlen=KEPT_PER_LEVEL))
        last = past[-1] if past else LevelChange(0, change.level, [])
        if change.at_ms > last.at_ms and _causes(change) != _causes(last):
            past.append(change)
    return sorted((change for past in by_level.values() for change in past), key=lambda c: (c.at_ms, c.level))


def _causes(change: LevelChange) -> set[str]:
    """A rate or a count that moves within a reason is no new cause."""
    return {_FIGURE.sub("", reason) for reason in change.reasons}
