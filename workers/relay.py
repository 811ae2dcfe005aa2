"""Carry outbox entries to RabbitMQ, and see that each one is stored in the end, whatever the broker does."""

import contextlib
import logging
from collections import defaultdict
from contextlib import ExitStack
from time import monotonic

import gevent
from gevent.event import Event

from app.bootstrap import Backend
from app.domain.errors import Busy, Unavailable
from app.domain.orders import VIP_PRIORITY, Entry, entry_time_ms
from app.stores.rabbitmq.messages import Message, encode
from app.stores.rabbitmq.publisher import Depth, Letter, Publisher
from app.stores.rabbitmq.topology import Lane
from app.stores.repeating import repeat
from workers.broker import publisher_for

log = logging.getLogger(__name__)

_ENTRIES_A_ROUND = 2000
_ENTRIES_A_MESSAGE = 250
_GATHER_S = 0.04  # between rounds, so that a busy sale makes few, full messages
_LOST_AFTER_S = 1.5
_COMPENSATE_FOR_S = 0.4


class Relay:
    def __init__(self, backend: Backend, publisher: Publisher) -> None:
        self.is_degraded = False
        self.broker_fault = ""
        self.published = self.rewinds = 0
        self._backend = backend
        self._publisher = publisher
        self._waiting: set[str] = set()  # sales that may have unclaimed entries
        self._woken = Event()
        self._heads: dict[str, tuple[str, float]] = {}  # each outbox's oldest entry, and since when it has been
        self._depths: dict[Lane, Depth] = {}

    def listen(self) -> None:
        for sale_id in self._backend.outbox.wakes():
            self._wake({sale_id})

    def run_once(self) -> bool:
        """Publish the next entries of each sale that has any, or store them here if the broker is down."""
        self._woken.wait(0.5)
        self._woken.clear()
        sale_ids, self._waiting = list(self._waiting), set()
        if self.broker_fault:
            self._compensate(sale_ids)
            return False
        count, tuning = (
            max(100, _ENTRIES_A_ROUND // max(1, len(sale_ids))),
            self._backend.rulebook.rules.tuning,
        )
        entries, unfinished = self._backend.outbox.claim(sale_ids, count, tuning.direct_wait_ms)
        self._wake(unfinished)
        try:
            if entries:
                self._publisher.publish(self._letters(entries))
                self.published += len(entries)
        except Unavailable as error:
            self._lose_broker(error)
            self._wake(set(sale_ids))
        return bool(unfinished) and len(entries) >= count

    def survey(self) -> None:
        """Measure the backlog, and find entries whose wake-up or whose message was lost."""
        backend, now = self._backend, monotonic()
        lengths = backend.outbox.lengths([account.sale.id for account in backend.catalog.live()])
        self._weigh(sum(lengths.values()))
        self._wake(set(lengths))
        oldest = backend.outbox.oldest_ids(list(lengths))
        self._heads = {
            s: head if (head := self._heads.get(s)) and head[0] == e else (e, now) for s, e in oldest.items()
        }

    def watch_broker(self) -> None:
        try:
            self._depths = self._publisher.depths()
        except Unavailable as error:
            self._lose_broker(error)
            return
        if self.broker_fault:
            self._publisher.publish([Letter("overflow", encode(Message()), 0)])  # an alarm blocks only publishers
            log.info("RabbitMQ is back")
            self.broker_fault = ""
        self._recover_lost()

    def report(self) -> dict[str, object]:
        backlog, tuning = self._backend.fleet.pulse.backlog, self._backend.rulebook.rules.tuning
        reasons = {
            f"entries are stored straight from the outbox: {self.broker_fault}": self.broker_fault,
            f"orders go to the degraded consumer: the backlog passed {tuning.degrade_above}": self.is_degraded,
            f"orders get 503: the backlog is at its bound of {tuning.backlog_limit}": backlog >= tuning.backlog_limit,
        }
        return {
            "backlog": backlog,
            "backlog_age_s": max((self._age_s(entry_id) for entry_id, _ in self._heads.values()), default=0),
            "degraded": self.is_degraded,
            "queues": {lane: depth.ready for lane, depth in self._depths.items()},
            "published": self.published,
            "rewinds": self.rewinds,
            "compensated": self._backend.compensation.stored,
            "reasons": [reason for reason, holds in reasons.items() if holds],
        }

    def _wake(self, sale_ids: set[str]) -> None:
        if sale_ids:
            self._waiting |= sale_ids
            self._woken.set()

    def _weigh(self, backlog: int) -> None:
        tuning = self._backend.rulebook.rules.tuning
        threshold = tuning.degrade_above * (tuning.degrade_until_percent / 100 if self.is_degraded else 1)
        self._backend.fleet.pulse.backlog, self.is_degraded = backlog, backlog > threshold

    def _letters(self, entries: list[Entry]) -> list[Letter]:
        tuning = self._backend.rulebook.rules.tuning
        # Nothing is diverted to a consumer that is not there, and never a VIP or a payment.
        divert = self.is_degraded and "degraded" in self._depths and self._depths["degraded"].consumers > 0
        groups: dict[tuple[int, bool], list[Entry]] = defaultdict(list)
        for entry in entries:
            groups[entry.priority, divert and entry.priority < VIP_PRIORITY and not entry.payment].append(entry)
        letters = []
        for (priority, diverted), group in sorted(groups.items(), reverse=True):
            ttl_ms = tuning.ttl_vip_ms if priority >= VIP_PRIORITY else tuning.ttl_order_ms
            for first in range(0, len(group), _ENTRIES_A_MESSAGE):
                body = encode(Message(entries=group[first : first + _ENTRIES_A_MESSAGE]))
                letters.append(
                    Letter("degraded", body, priority) if diverted else Letter("orders", body, priority, ttl_ms)
                )
        return letters

    def _recover_lost(self) -> None:
        """Publish again what the broker has dropped, and store from here what has waited too long in it."""
        patience_s = self._backend.rulebook.rules.tuning.compensate_after_s
        is_consuming = self._backend.fleet.is_consuming
        is_empty = not any(depth.ready for lane, depth in self._depths.items() if lane != "reconcile")
        overdue = []
        for sale_id, (entry_id, since) in list(self._heads.items()):
            stuck_s = monotonic() - since
            if self._age_s(entry_id) >= patience_s and (stuck_s >= patience_s or not is_consuming):
                overdue.append(sale_id)
            elif is_consuming and is_empty and stuck_s >= _LOST_AFTER_S:
                self._backend.outbox.rewind(sale_id)
                self._heads[sale_id] = (entry_id, monotonic())
                self.rewinds += 1
        self._compensate(overdue)

    def _compensate(self, sale_ids: list[str]) -> None:
        for sale_id in sale_ids:
            with contextlib.suppress(Busy):
                self._backend.compensation.drain(sale_id, _COMPENSATE_FOR_S / len(sale_ids))

    def _lose_broker(self, error: Unavailable) -> None:
        if not self.broker_fault:
            log.warning("storing straight from the outbox: %s", error)
        self.broker_fault, self._depths = str(error), {}

    def _age_s(self, entry_id: str) -> float:
        return max(0, self._backend.clock.now_ms() - entry_time_ms(entry_id)) / 1000


def start(backend: Backend, exits: ExitStack) -> None:
    relay = Relay(backend, publisher_for(backend, exits))
    backend.fleet.reporters["relay"] = relay.report
    backend.every(_GATHER_S, relay.run_once)
    backend.every(0.25, relay.survey)
    backend.every(0.5, relay.watch_broker)
    exits.callback(gevent.spawn(repeat, relay.listen, 0, backend.stopping).kill)
