"""Three instruments for this process. Each is on only inside its `with` block."""

import gc
import sys
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from traceback import walk_stack
from typing import Any

import gevent
from gevent._monitor import PeriodicMonitoringThread

from app.diagnostics.workers.messages import Block, Site

_LISTED = 5
_FRAMES = 12
_MAX_BLOCKS = 100
_LEAST_GROWTH_BYTES = 16_384  # in each half

Sizes = dict[str, tuple[int, int]]  # bytes and objects, by line


class LoopMonitor(PeriodicMonitoringThread):
    """gevent's monitor, keeping the blocking stack in place of its report, which walks the whole heap."""

    _greenlet_tracer: Any

    def __init__(self) -> None:
        self._blocks: dict[object, Block] = {}
        self._last: Block | None = None
        self._looked_at = monotonic()
        super().__init__(gevent.get_hub())

    def worst(self) -> list[Block]:
        return sorted(self._blocks.values(), key=lambda block: -block.total_ms)[:_LISTED]

    def monitor_blocking(self, hub: Any) -> None:  # type: ignore[override]  # its caller ignores the result
        """Runs in a thread of its own, every 100 ms."""
        since, self._looked_at = self._looked_at, monotonic()
        last, self._last = self._last, None
        if not self._greenlet_tracer.did_block_hub(hub):
            return
        calls = [(frame.f_code, line) for frame, line in walk_stack(sys._current_frames()[hub.thread_ident])]
        where = calls[0][0]
        if where in self._blocks or len(self._blocks) < _MAX_BLOCKS:
            stack = [f"{code.co_filename}:{line} in {code.co_qualname}" for code, line in reversed(calls[:_FRAMES])]
            self._last = block = self._blocks.setdefault(where, Block(stack))
            block.times += block is not last
            block.total_ms += round((self._looked_at - since) * 1000)


@contextmanager
def loop_monitor() -> Iterator[LoopMonitor]:
    monitor = LoopMonitor()
    try:
        yield monitor
    finally:
        monitor.kill()


@contextmanager
def gc_pauses() -> Iterator[list[float]]:
    """Yield a list that gains the length of each collection, in ms."""
    pauses_ms: list[float] = []
    started = monotonic()

    def note(phase: str, _: object) -> None:
        nonlocal started
        if phase == "stop":
            pauses_ms.append((monotonic() - started) * 1000)
        started = monotonic()

    gc.callbacks.append(note)
    try:
        yield pauses_ms
    finally:
        gc.callbacks.remove(note)


@contextmanager
def allocations_traced(wanted: bool) -> Iterator[None]:
    """Tracing that someone else began is left on."""
    is_ours = wanted and not tracemalloc.is_tracing()
    if is_ours:
        tracemalloc.start()
    try:
        yield
    finally:
        if is_ours:
            tracemalloc.stop()


def allocation_sizes() -> Sizes:
    lines = tracemalloc.take_snapshot().statistics("lineno") if tracemalloc.is_tracing() else []
    own = (__file__, tracemalloc.__file__)
    return {str(line.traceback): (line.size, line.count) for line in lines if line.traceback[0].filename not in own}


def growing_sites(first: Sizes, middle: Sizes, last: Sizes) -> list[Site]:
    """What is merely in flight, or a cache that is refilled, grows in one half at most."""
    sites = []
    for site, (size, count) in last.items():
        (first_size, first_count), (middle_size, _) = first.get(site, (0, 0)), middle.get(site, (0, 0))
        lesser_half = min(middle_size - first_size, size - middle_size)
        if lesser_half >= max(_LEAST_GROWTH_BYTES, (size - first_size) / 5):
            sites.append(Site(site, size - first_size, count - first_count))
    return sorted(sites, key=lambda site: -site.grew_bytes)[:_LISTED]
