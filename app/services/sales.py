"""Create and edit sales. Redis never offers more than MySQL will take: a cut goes there first, a raise last."""

import contextlib
from collections.abc import Callable
from time import monotonic

import gevent
from msgspec.structs import replace

from app.domain.errors import Busy, Conflict, NotFound
from app.domain.sales import Account, Sale
from app.services.catalog import Catalog
from app.services.resync import Resync
from app.stores.clock import Clock
from app.stores.mysql.accounts import Accounts
from app.stores.redis.shelves import Shelves

_WARM_UP_WAIT_S = 4.0
_WARM_UP_ORDERS = 2000  # a larger sale is left to the keeper, not loaded while someone waits


class Sales:
    def __init__(self, accounts: Accounts, shelves: Shelves, resync: Resync, catalog: Catalog, clock: Clock) -> None:
        self._accounts = accounts
        self._shelves = shelves
        self._resync = resync
        self._catalog = catalog
        self._clock = clock

    def ids(self, sale_id: str | None = None, campaign: str | None = None) -> list[str]:
        """The one sale, or a campaign's, or all."""
        if sale_id:
            return [self._accounts.get(sale_id).sale.id]
        found = [a.sale.id for a in self._accounts.all() if not campaign or a.sale.campaign == campaign]
        if campaign and not found:
            raise NotFound("No sale belongs to this campaign.", code="unknown_campaign", field="campaign")
        return found

    def create(self, sale: Sale) -> bool:
        """Add a sale and warm it, unless its id is taken."""
        created = self._accounts.create(sale)
        if created:
            self._warm(sale.id)
            self._catalog.announce()
        return created

    def put(self, sale: Sale) -> bool:
        """Create the sale (True) or replace its terms. Safe to repeat: `stock` is the total, and a pause stays."""
        if self.create(sale):
            return True
        self.edit(sale.id, lambda old: _successor(old, sale))
        return False

    def pause(self, sale_id: str, paused: bool) -> Account:
        return self.edit(sale_id, lambda sale: replace(sale, paused=paused))

    def end(self, sale_id: str) -> Account:
        now_ms = self._clock.now_ms() - 1
        return self.edit(sale_id, lambda sale: sale if sale.has_ended(now_ms) else replace(sale, ends_ms=now_ms))

    def edit(self, sale_id: str, change: Callable[[Sale], Sale]) -> Account:
        """Each edit has a version, and the higher one wins. The keeper's resync settles one that is left half done."""
        with self._accounts.editing(sale_id) as account:
            sale = change(account.sale)
            is_cut = sale.stock < account.sale.stock and not account.retired
            account.edits += 1
            if not is_cut:
                self._put_in_force(account, sale)
        if is_cut:
            account = self._cut(sale, account.edits)
        elif not account.retired:
            self._pass_on(account)
        self._catalog.announce()
        return account

    def _cut(self, sale: Sale, version: int) -> Account:
        self._shelves.edit(sale, version, is_cut=True)
        with self._accounts.editing(sale.id) as account:
            if account.edits != version:
                raise Busy("Another edit of this sale came between.", code="edit_conflict")
            self._put_in_force(account, sale)
        return account

    def _put_in_force(self, account: Account, sale: Sale) -> None:
        if sale.stock < account.taken:
            raise Conflict(f"stock: {account.taken} units are taken already", code="stock_below_taken", field="stock")
        account.sale, account.version = sale, account.edits
        account.retired &= sale.has_ended(self._clock.now_ms())

    def _pass_on(self, account: Account) -> None:
        try:
            self._shelves.edit(account.sale, account.version, is_cut=False)
        except Busy:
            if account.orders <= _WARM_UP_ORDERS:
                self._warm(account.sale.id)

    def _warm(self, sale_id: str) -> None:
        until = monotonic() + _WARM_UP_WAIT_S
        while monotonic() < until:
            with contextlib.suppress(Busy):  # the keeper got there first
                return self._resync.run(sale_id)
            gevent.sleep(0.02)
        return self._resync.run(sale_id)


def _successor(old: Sale, new: Sale) -> Sale:
    if new.test != old.test:  # test sales can be purged, so a real one must never become one
        raise Conflict("test: cannot change once the sale exists", code="test_flag_fixed", field="test")
    return replace(new, paused=old.paused)
