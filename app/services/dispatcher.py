"""Keep one worker's share of webhooks under way.

Events stay in the feed until their turn is near, so neither this process nor the `deliveries` table grows
with the backlog. Workers share nothing but that table: each leases what is due, within the common rate.
"""

import contextlib
import secrets
from time import monotonic

import gevent.pool
from gevent.event import Event

from app.domain.deliveries import Delivery, DeliveryPolicy
from app.domain.errors import Unavailable
from app.protection.rulebook import Rulebook
from app.services.courier import Courier, Trip
from app.stores.mysql.deliveries import Deliveries, Turn
from app.stores.mysql.feed import Feed

_READ_AHEAD = 250
_PACED_WAIT_S = 0.04
_IDLE_WAIT_S = 0.1
_STOP_WAIT_S = 3.0


class Dispatcher:
    def __init__(
        self, feed: Feed, deliveries: Deliveries, courier: Courier, rulebook: Rulebook, policy: DeliveryPolicy
    ) -> None:
        self._feed = feed
        self._deliveries = deliveries
        self._courier = courier
        self._rulebook = rulebook
        self._policy = policy
        self._name = secrets.token_hex(8)
        self._greenlets = gevent.pool.Group()
        self._under_way: set[int] = set()
        self._ended: list[Trip] = []  # kept until MySQL has them
        self._news = Event()
        self._renew_at = 0.0

    def run_once(self) -> bool:
        self._news.clear()
        last_seq, due = self._deliveries.peek(_READ_AHEAD)
        if due < _READ_AHEAD:
            due += self._read_feed(last_seq)
        room = max(0, self._courier.capacity() - len(self._under_way))
        if self._ended or (due and room) or (self._under_way and monotonic() >= self._renew_at):
            for delivery in self._take_turn(room):
                self._under_way.add(delivery.seq)
                self._greenlets.spawn(self._carry, delivery)
        self._news.wait(_PACED_WAIT_S if due and room else _IDLE_WAIT_S)
        return True

    def close(self) -> None:
        """Record the requests that end soon. The rest are sent again once their leases run out."""
        self._greenlets.join(_STOP_WAIT_S)
        self._greenlets.kill()
        if self._ended:
            with contextlib.suppress(Unavailable):
                self._take_turn(0)

    def _read_feed(self, after: int) -> int:
        head = self._feed.head()
        page, reached = self._feed.scan(after, _READ_AHEAD, self._policy.sends_tests)
        # With nothing after the cursor, whatever was numbered up to `head` has been purged.
        last_seq = reached if reached > after else head
        if last_seq > after:
            deliveries = list(map(Delivery.of, page))
            test_sales = {numbered.sale_id for numbered in page if numbered.test}
            with self._deliveries.turn() as turn:
                if turn.last_seq == after:  # else another worker was quicker
                    turn.last_seq = last_seq
                    purged = turn.purged(test_sales) if test_sales else ()
                    if deliveries := [delivery for delivery in deliveries if delivery.sale_id not in purged]:
                        turn.add(deliveries)
        return len(page)

    def _take_turn(self, room: int) -> list[Delivery]:
        ended, policy = self._ended[:], self._policy
        held = self._under_way.copy()
        with self._deliveries.turn() as turn:
            self._record(turn, ended)
            if held:
                turn.renew(held, self._name, policy.lease_ms)
            rate_per_s = self._rulebook.rules.tuning.webhook_rate_per_s
            allowed = min(room, turn.pace(rate_per_s, owed=sum(trip.redelivered for trip in ended)))
            leased = turn.lease(allowed, self._name, policy.lease_ms) if allowed else []
        del self._ended[: len(ended)]
        self._renew_at = monotonic() + policy.lease_ms / 6000
        # One that another worker took over and gave back may still be under way here.
        return [delivery for delivery in leased if delivery.seq not in held]

    def _record(self, turn: Turn, trips: list[Trip]) -> None:
        if delivered := [trip.delivery for trip in trips if trip.delivered]:
            turn.remove(delivered, self._name)
        if undelivered := [trip.delivery for trip in trips if not trip.delivered]:
            turn.give_back(undelivered, self._name)

    def _carry(self, delivery: Delivery) -> None:
        try:
            self._ended.append(self._courier.carry(delivery))
        finally:
            self._under_way.discard(delivery.seq)
            self._news.set()
