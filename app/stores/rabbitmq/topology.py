"""The queues, and how messages move between them.

orders, reconcile ── past its TTL ──► dlx.order ──► overflow ◄── delay
the relay, under a backlog ─────────► dlx.order ──► degraded
a consumer, giving up ──────────────► dlx.order ──► archive
"""

from typing import Any, Literal, get_args

Lane = Literal["orders", "reconcile", "overflow", "degraded", "delay", "archive"]
LANES: tuple[Lane, ...] = get_args(Lane)

_BEHIND_THE_DLX = ("overflow", "degraded", "archive")


class Topology:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.dlx = f"{prefix}dlx.order"

    def queue(self, lane: Lane) -> str:
        return f"{self._prefix}surgegate.{lane}"

    def route(self, lane: Lane) -> tuple[str, str]:
        """The exchange and routing key that reach a lane."""
        return (self.dlx, lane) if lane in _BEHIND_THE_DLX else ("", self.queue(lane))

    def declare(self, channel: Any) -> None:
        channel.exchange_declare(self.dlx, "direct", durable=True)
        for lane in LANES:
            channel.queue_declare(self.queue(lane), durable=True, arguments=self._arguments(lane))
            if lane in _BEHIND_THE_DLX:
                channel.queue_bind(self.queue(lane), self.dlx, lane)

    def _arguments(self, lane: Lane) -> dict[str, object]:
        arguments: dict[str, object] = {"x-queue-type": "classic"}
        # A priority queue expires messages only at its head, so the delay queue has no priorities.
        if lane not in ("delay", "archive"):
            arguments["x-max-priority"] = 10
        if lane not in _BEHIND_THE_DLX:
            arguments |= {"x-dead-letter-exchange": self.dlx, "x-dead-letter-routing-key": "overflow"}
        return arguments
