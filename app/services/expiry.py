"""Put the units of unpaid orders back on sale when their hold and its grace have run out."""

from app.domain.errors import Unavailable, WriteFailed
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
        sale_ids = self._records.sales_with_holds_due(self._clock.now_ms())
        # An expiry cannot be undone, so the freeze is read afresh: this process may have started in an outage.
        if not sale_ids or self._rulebook.rules.expiry_frozen or self._rulebook.latest().expiry_frozen:
            return False
        more, refusal = False, None
        for sale_id in sale_ids:
            try:
                more |= self._expire(sale_id)
            except Unavailable:
                continue  # while its Redis is down or resyncing, it may have payments that MySQL has not seen
            except WriteFailed as error:
                refusal = error  # its counters have drifted, which must not hold up other sales
        if refusal and not more:
            raise refusal
        return more

    def _expire(self, sale_id: str) -> bool:
        horizon_ms = self._shelves.horizon_ms(sale_id)
        if due := self._records.holds_due(sale_id, horizon_ms, _BATCH):
            with self._fulfilment.changing(sale_id, Scope(set(due))) as book:
                for order in list(book.orders.values()):
                    book.expire(order, horizon_ms)
        return len(due) == _BATCH
