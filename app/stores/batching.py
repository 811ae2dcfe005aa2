"""Let concurrent greenlets share one call."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import gevent
from gevent.event import AsyncResult

from app.domain.errors import TimedOut, Unavailable
from app.stores.deadline import remaining_s

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
R = TypeVar("R")


class Batch(Generic[T, R]):
    __slots__ = ("items", "results")

    def __init__(self) -> None:
        self.items: list[T] = []
        self.results: Any = AsyncResult()

    def wait(self, wait_s: float) -> Sequence[R]:
        """The result of each item. On `TimedOut` the call goes on without this greenlet."""
        try:
            results: Sequence[R] = self.results.get(timeout=remaining_s(wait_s))
        except gevent.Timeout:
            raise TimedOut("A server did not answer in time.") from None
        return results


class Batcher(Generic[K, T, R]):
    """Runs `flush(key, items)` one call at a time for each key, with all that gathered during the last call.

    Nothing waits for a batch to fill: a lone item goes as soon as the event loop turns.
    """

    def __init__(self, flush: Callable[[K, list[T]], Sequence[R]], size: int, batches: int = 64) -> None:
        self._flush = flush
        self._size = size
        self._batches = batches
        self._lanes: dict[K, deque[Batch[T, R]]] = {}

    def submit(self, key: K, item: T, wait_s: float) -> R:
        batch, place = self.join(key, item)
        return batch.wait(wait_s)[place]

    def join(self, key: K, item: T) -> tuple[Batch[T, R], int]:
        """Add an item without waiting, and return its batch and its place there."""
        lane = self._lanes.get(key)
        if lane is None:
            lane = self._lanes[key] = deque()
            gevent.spawn_raw(self._drain, key, lane)
        if not lane or len(lane[-1].items) == self._size:
            if len(lane) == self._batches:
                raise Unavailable("Too many calls are waiting for a server.", code="overloaded")
            lane.append(Batch())
        items = lane[-1].items
        items.append(item)
        return lane[-1], len(items) - 1

    def waiting(self) -> int:
        return sum(len(batch.items) for lane in self._lanes.values() for batch in lane)

    def _drain(self, key: K, lane: deque[Batch[T, R]]) -> None:
        try:
            while lane:
                batch = lane.popleft()
                try:
                    batch.results.set(self._flush(key, batch.items))
                except Exception as error:
                    batch.results.set_exception(error)
        finally:
            del self._lanes[key]
