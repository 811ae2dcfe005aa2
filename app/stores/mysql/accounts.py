"""The `sales` table: each sale's terms and counters."""

import contextlib
from collections.abc import Iterator

import msgspec

from app.domain.errors import unknown_sale
from app.domain.events import Event
from app.domain.sales import Account, Sale
from app.stores.mysql.database import Database, Session
from app.stores.mysql.ledger import insert_events
from app.stores.mysql.rows import ACCOUNT_COLUMNS, read_account

_SELECT = f"SELECT {ACCOUNT_COLUMNS} FROM sales"
_LOCK = f"{_SELECT} WHERE id = %s FOR UPDATE"
_ANNOUNCE = "UPDATE documents SET version = version + 1 WHERE name = 'catalog'"
_RECOUNT_TIMEOUT_S = 60

# What a sale's counters `held`, `paid`, `orders` and `transitions` must be, by its orders.
COUNTS = """
    COALESCE(SUM(IF(status = 'confirmed', quantity, 0)), 0) AS counted_held,
    COALESCE(SUM(IF(status = 'paid' OR status = 'refunded' AND units > 0, quantity, 0)), 0) AS counted_paid,
    COALESCE(MAX(seq), 0) AS counted_orders,
    COALESCE(SUM(version - 1), 0) AS counted_transitions
"""


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, sale_id: str) -> Account:
        found = self._database.rows(f"{_SELECT} WHERE id = %s", sale_id)
        if not found:
            raise unknown_sale()
        return read_account(found[0])

    def all(self) -> list[Account]:
        return [read_account(row) for row in self._database.rows(f"{_SELECT} ORDER BY id")]

    def live(self) -> list[Account]:
        return [read_account(row) for row in self._database.rows(f"{_SELECT} WHERE NOT retired ORDER BY id")]

    def create(self, sale: Sale) -> bool:
        """Add a sale, unless its id is taken."""
        with self._database.session() as session:
            session.begin()
            insert = "INSERT IGNORE INTO sales (id, terms, stock) VALUES (%s, %s, %s)"
            created = session.change(insert, sale.id, _terms(sale), sale.stock)
            if created:
                session.commit(_ANNOUNCE)
            return bool(created)

    @contextlib.contextmanager
    def editing(self, sale_id: str) -> Iterator[Account]:
        """Lock a sale, and commit what the block does to its terms, epoch, versions and retirement."""
        with self._locked(sale_id) as (session, account):
            yield account
            session.commit(*_save(session, account))

    @contextlib.contextmanager
    def paused(self, sale_id: str) -> Iterator[Account]:
        """Keep a sale's orders from changing while the block runs, which must be brief."""
        with self._locked(sale_id) as (_, account):
            yield account

    def retire(self, sale_id: str, now_ms: int) -> bool:
        """Mark a sale as finished and tell the shop its unsold units, if it has ended and nothing is open."""
        with self._locked(sale_id) as (session, account):
            if account.retired or account.held or not account.sale.has_ended(now_ms):
                return False
            account.retired = True
            event = Event("sale.settled", unsold=account.sale.stock - account.paid)
            session.commit(*_save(session, account), insert_events(session, [(account, [event])], now_ms, False))
            return True

    def recount(self, sale_id: str) -> None:
        """Set a sale's counters from its orders, which are the truth."""
        with self._locked(sale_id, _RECOUNT_TIMEOUT_S) as (session, _):
            held, paid, orders, transitions = session.rows(f"SELECT {COUNTS} FROM orders WHERE sale_id = %s", sale_id)[
                0
            ]
            update = "UPDATE sales SET held = %s, paid = %s, orders = %s, transitions = %s WHERE id = %s"
            session.commit(session.sql(update, held, paid, orders, transitions, sale_id))

    @contextlib.contextmanager
    def _locked(self, sale_id: str, timeout_s: float | None = None) -> Iterator[tuple[Session, Account]]:
        with self._database.session(timeout_s) as session:
            (found,) = session.begin(session.sql(_LOCK, sale_id))
            if not found:
                raise unknown_sale()
            yield session, read_account(found[0])


def _terms(sale: Sale) -> str:
    return msgspec.json.encode(sale).decode()


def _save(session: Session, account: Account) -> tuple[str, str]:
    sale = account.sale
    update = "UPDATE sales SET terms = %s, stock = %s, epoch = %s, version = %s, edits = %s, retired = %s WHERE id = %s"
    values = (
        _terms(sale),
        sale.stock,
        account.epoch,
        account.version,
        account.edits,
        account.retired,
        sale.id,
    )
    return session.sql(update, *values), _ANNOUNCE
