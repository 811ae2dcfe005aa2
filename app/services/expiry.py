"""Put the units of unpaid orders back on sale when their hold and its grace have run out."""

import contextlib

from app.domain.errors import Unavailable
from app.protection.rulebook import Rulebook
from app.services.fulfilment import Fulfilment
from app.stores.clock import Clock
from app.stores.mysql.ledger import Scope
from app.stores.mysql.records import Records
from app.stores.redis.shelves import Shelves

_BATCH = 1000


class Expiry:
    def __init__(
        self, fulfilment: Fulfilment, records: Records, shelves: Shelves, rulebook: Rulebook, clock: Clock
    ) -> None:
        self._fulfilment = fulfilment
        self._records = records
        self._shelves = shelves
        self._rulebook = rulebook
        self._clock = clock

    def run_once(self) -> bool:
        """Expire a batch of each sale's overdue holds. True if more are waiting."""
        more = False
        for sale_id in self._records.sales_with_holds_due(self._clock.now_ms()):
            # A sale whose Redis is down or resyncing may have payments that MySQL has not seen: it waits.
            with contextlib.suppress(Unavailable):
                more |= not self._rulebook.rules.expiry_frozen and self._expire(sale_id)
        return more

    def _expire(self, sale_id: str) -> bool:
        horizon_ms = self._shelves.horizon_ms(sale_id)
        if due := self._records.holds_due(sale_id, horizon_ms, _BATCH):
            with self._fulfilment.changing(sale_id, Scope(set(due))) as book:
                for order in list(book.orders.values()):
                    book.expire(order, horizon_ms)
        return len(due) == _BATCH
