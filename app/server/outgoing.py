"""Answers that are ready and not yet sent. Their connections wait without a greenlet."""

from collections.abc import Callable
from typing import Any

from gevent import get_hub

_BURST = 32
_BEFORE_POLLING = -2  # the loop's lowest priority


class Outgoing:
    """Sends in bursts, at the latest before the loop next polls.

    Each lone send wakes the client or the proxy, which costs more than making the answer did.
    """

    def __init__(self) -> None:
        self._loop: Any = get_hub().loop
        self._sends: list[Callable[[], None]] = []
        self._turn = self._loop.prepare(ref=False, priority=_BEFORE_POLLING)
        self._turn.start(self._flush)

    def add(self, send: Callable[[], None], hold_s: float | None) -> None:
        if hold_s:
            timer = self._loop.timer(hold_s)
            timer.start(self._end_hold, timer, send, update=True)
            return
        self._sends.append(send)
        if len(self._sends) >= _BURST:
            self._flush()

    def _end_hold(self, timer: Any, send: Callable[[], None]) -> None:
        timer.close()
        self.add(send, None)

    def _flush(self) -> None:
        sends, self._sends = self._sends, []
        for send in sends:
            send()
