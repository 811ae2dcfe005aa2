"""Publish messages, and wait until the broker has them."""

from collections.abc import Sequence
from typing import Any

import pika
from gevent.event import Event
from gevent.lock import Semaphore
from msgspec import Struct

from app.config import Server
from app.domain.errors import Unavailable
from app.stores.rabbitmq.link import Link
from app.stores.rabbitmq.topology import LANES, Lane, Topology

_CONFIRM_TIMEOUT_S = 1.0


class Letter(Struct):
    lane: Lane
    body: bytes
    priority: int
    ttl_ms: int | None = None
    attempts: int = 0  # counted here, because brokers count differently from version to version
    reason: str = ""


class Depth(Struct):
    ready: int  # messages that no consumer holds
    consumers: int


class Publisher:
    def __init__(self, server: Server, topology: Topology) -> None:
        self._link = Link(server, topology, self._prepare)
        self._turn = Semaphore()
        self._sent = 0
        self._unconfirmed: set[int] = set()
        self._refused = False
        self._answered = Event()

    def publish(self, letters: Sequence[Letter]) -> None:
        """Send them all, then wait for the confirms together. After `Unavailable`, some may have arrived."""
        with self._turn, self._link.channel(_CONFIRM_TIMEOUT_S) as channel:
            self._unconfirmed = set(range(self._sent + 1, self._sent + len(letters) + 1))
            self._sent += len(letters)
            for letter in letters:
                route = self._link.topology.route(letter.lane)
                channel.basic_publish(*route, letter.body, _properties(letter), mandatory=True)
            while self._unconfirmed:
                self._answered.clear()
                self._answered.wait()
            if self._refused:
                raise Unavailable("RabbitMQ refused a message, or had no queue for it.", store="rabbitmq")

    def depths(self) -> dict[Lane, Depth]:
        with self._turn, self._link.channel(_CONFIRM_TIMEOUT_S) as channel:
            queue = self._link.topology.queue
            answers = {lane: channel.queue_declare(queue(lane), passive=True).method for lane in LANES}
        return {lane: Depth(answer.message_count, answer.consumer_count) for lane, answer in answers.items()}

    def close(self) -> None:
        self._link.close()

    def _prepare(self, channel: Any) -> None:
        self._sent, self._refused = 0, False

        def on_confirm(frame: Any) -> None:
            if self._link.uses(channel):
                tag = frame.method.delivery_tag
                self._refused |= isinstance(frame.method, pika.spec.Basic.Nack)
                self._unconfirmed -= {t for t in self._unconfirmed if t <= tag} if frame.method.multiple else {tag}
                self._answered.set()

        def on_return(*_: object) -> None:
            self._refused |= self._link.uses(channel)

        channel.confirm_delivery(on_confirm)
        channel.add_on_return_callback(on_return)


def _properties(letter: Letter) -> Any:
    return pika.BasicProperties(
        content_type="application/vnd.msgpack",
        delivery_mode=pika.DeliveryMode.Persistent,
        priority=letter.priority,
        expiration=None if letter.ttl_ms is None else str(letter.ttl_ms),
        headers={"x-attempts": letter.attempts, "x-reason": letter.reason[:500]} if letter.reason else None,
    )
