"""Check that a sale's units and money add up in Redis, its outbox and MySQL, while it is selling."""

import logging
from time import monotonic

import gevent
from msgspec import Struct

from app.domain.sales import Account, Shelf
from app.services.fulfilment import Fulfilment
from app.services.resync import Resync
from app.stores.mysql.accounts import Accounts
from app.stores.mysql.database import Database
from app.stores.mysql.totals import Money, Totals, add_up
from app.stores.redis.shelves import Shelves

log = logging.getLogger(__name__)

_ATTEMPTS = 8
_PAUSE_S = 0.05
_LONGEST_LOCK_S = 0.1


class Report(Struct):
    """stock = available + pending + held + paid, where `pending` is accepted and not yet in MySQL."""

    sale_id: str
    ok: bool
    stock: int
    available: int
    pending: int
    held: int
    paid: int
    money: dict[str, Money]
    drift: list[str]
    repaired: list[str] = []


class Audit:
    def __init__(
        self, database: Database, accounts: Accounts, shelves: Shelves, fulfilment: Fulfilment, resync: Resync
    ) -> None:
        self._database = database
        self._accounts = accounts
        self._shelves = shelves
        self._fulfilment = fulfilment
        self._resync = resync

    def check(self, sale_id: str) -> Report:
        """`Busy` while the sale is being rebuilt."""
        account, shelf = self._same_moment(sale_id)
        totals = add_up(self._database, sale_id)
        drift = _mysql_drift(totals) + (_redis_drift(account, shelf) if shelf else [])
        stock, taken = account.sale.stock, shelf.taken if shelf else account.taken
        pending = shelf.pending if shelf else 0
        if shelf and shelf.transitions < account.transitions:  # MySQL has some that Redis still calls pending
            pending = max(0, taken - account.taken)
        return Report(
            sale_id, not drift, stock, stock - taken, pending, account.held, account.paid, totals.money, drift
        )

    def repair(self, sale_id: str) -> Report:
        """Check, and on drift make the counters and Redis agree with the orders. Money is only reported."""
        if not self._accounts.get(sale_id).retired:
            self._resync.run(sale_id)
        found = self.check(sale_id)
        mendable = [fault for fault in found.drift if not fault.startswith("money")]
        if not mendable:
            return found
        log.warning("sale %s has drifted, and is being repaired: %s", sale_id, "; ".join(mendable))
        self._accounts.recount(sale_id)
        self._resync.run(sale_id, force=True)
        report = self.check(sale_id)
        report.repaired = [fault for fault in mendable if fault not in report.drift]
        return report

    def _same_moment(self, sale_id: str) -> tuple[Account, Shelf | None]:
        """Both stores, at a moment when Redis has seen exactly the transitions that MySQL has made."""
        account = self._accounts.get(sale_id)
        if account.retired:
            return account, None
        shelf = self._shelves.look(sale_id)
        for attempt in range(_ATTEMPTS):
            if _agree(account, shelf):
                break
            gevent.sleep(attempt * _PAUSE_S)
            self._fulfilment.pay_debts()
            # Holding MySQL still for an instant lets the commits in flight reach Redis.
            with self._accounts.paused(sale_id) as account:
                until = monotonic() + _LONGEST_LOCK_S
                while not _agree(account, shelf := self._shelves.look(sale_id)) and monotonic() < until:
                    gevent.sleep(0.005)
        return account, shelf


def _agree(account: Account, shelf: Shelf) -> bool:
    return (shelf.transitions, shelf.version) == (account.transitions, account.version)


def _mysql_drift(totals: Totals) -> list[str]:
    return [
        f"{name}: the sale's row says {kept}, and its orders add up to {counted}"
        for name, (kept, counted) in totals.counters.items()
        if kept != counted
    ] + [
        f"money: what was received in {code} is not all accounted for"
        for code, m in totals.money.items()
        if not m.balances
    ]


def _redis_drift(account: Account, shelf: Shelf) -> list[str]:
    behind = account.transitions - shelf.transitions
    checks = {
        f"transitions: Redis has seen {shelf.transitions}, and MySQL has made {account.transitions}": (
            behind < 0 or (behind > 0 and not shelf.backlog)  # with a backlog, their entries will come again
        ),
        f"taken: Redis counts {shelf.taken - shelf.pending} stored units, and MySQL {account.taken}": (
            not behind and shelf.taken - shelf.pending != account.taken
        ),
        f"pending: Redis counts {shelf.pending} units that are not in the outbox": (
            shelf.pending < 0 or (shelf.pending > 0 and not shelf.backlog)
        ),
        "terms: Redis and MySQL differ": shelf.sale != account.sale,
    }
    return [fault for fault, is_found in checks.items() if is_found]
