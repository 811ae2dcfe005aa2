"""Rebuild a sale in Redis from MySQL and the outbox. It serves warm-up, a lost Redis and repair alike."""

import logging
from collections.abc import Iterator
from time import monotonic

from app.domain.errors import resyncing
from app.stores.mysql.accounts import Accounts
from app.stores.mysql.records import Records
from app.stores.redis.outbox import Outbox
from app.stores.redis.shelves import News, Shelves

log = logging.getLogger(__name__)

_PAGE = 2000


class Resync:
    def __init__(self, accounts: Accounts, records: Records, shelves: Shelves, outbox: Outbox) -> None:
        self._accounts = accounts
        self._records = records
        self._shelves = shelves
        self._outbox = outbox

    def run(self, sale_id: str, force: bool = False) -> None:
        """Rebuild the sale if Redis cannot vouch for it, or if forced. `Busy` if another process is at it.

        Once the epoch has moved, MySQL stores no older order that Redis has not admitted again. So every
        order is in the scan, or in the outbox, or will be counted when it is readmitted.
        """
        started, found = monotonic(), self._shelves.close(sale_id, force)
        if found is None:
            return
        with self._accounts.editing(sale_id) as account:
            account.epoch = max(account.epoch, found[0]) + 1
            account.version = account.edits = max(account.edits, found[1]) + 1
        if account.retired:
            self._shelves.forget(sale_id)
            return
        self._shelves.clear(account)
        for news in self._everything(sale_id):
            if not all(self._shelves.settle([news], account.epoch)):
                raise resyncing()
            self._shelves.renew_lease(sale_id)
        self._shelves.open(sale_id, account.epoch)
        log.info("sale %s is loaded: %d orders in %.2f s", sale_id, account.orders, monotonic() - started)

    def _everything(self, sale_id: str) -> Iterator[News]:
        for orders in self._records.order_pages(sale_id):
            yield News(sale_id, orders)
        for payments in self._records.payment_pages(sale_id):
            yield News(sale_id, payments=payments)
        for entries in self._outbox.pages(sale_id, _PAGE):
            yield News(sale_id, [e.order for e in entries if e.order], [e.payment for e in entries if e.payment])
