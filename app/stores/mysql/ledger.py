"""The one transaction that changes orders: lock the sales, read, let the `Book` decide, write."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from app.domain.book import Allowance, Book
from app.domain.events import Event
from app.domain.orders import Entry
from app.domain.sales import Account
from app.stores.clock import Clock
from app.stores.mysql import rows
from app.stores.mysql.database import Database, Session

_pack = msgspec.msgpack.Encoder().encode


class Scope(Struct):
    """What a transaction must read of one sale."""

    order_ids: set[str] = set()
    buyer_ids: set[str] = set()  # whose allowance it needs
    paid_order_ids: set[str] = set()  # whose payments it needs


def scopes_of(entries: Sequence[Entry]) -> dict[str, Scope]:
    scopes: dict[str, Scope] = defaultdict(Scope)
    for entry in entries:
        scope = scopes[entry.sale_id]
        if entry.order:
            scope.order_ids.add(entry.order.id)
            scope.buyer_ids.add(entry.order.buyer_id)
        if entry.payment:
            scope.order_ids.add(entry.payment.order_id)
            scope.paid_order_ids.add(entry.payment.order_id)
    return scopes


class Ledger:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    @contextlib.contextmanager
    def book(self, scopes: dict[str, Scope], owed: bool = True) -> Iterator[Book]:
        """Commit what the block does to the book, in two round trips.

        `owed` marks the changes as yet to reach Redis. Work that has an outbox entry needs no mark, since
        that entry stays until Redis has taken the result. After `Unavailable` the commit may have happened.
        """
        with self._database.session() as session:
            book = self._read(session, scopes)
            yield book
            session.commit(*_writes(session, book, owed))

    def _read(self, session: Session, scopes: dict[str, Scope]) -> Book:
        locking = f"SELECT {rows.ACCOUNT_COLUMNS} FROM sales WHERE id IN %s ORDER BY id FOR UPDATE"
        order_ids = [order_id for scope in scopes.values() for order_id in scope.order_ids]
        buyer_ids = {buyer_id for scope in scopes.values() for buyer_id in scope.buyer_ids}
        paid_ids = [order_id for scope in scopes.values() for order_id in scope.paid_order_ids]
        accounts, orders, allowances, payments = session.begin(
            session.sql(locking, list(scopes)),
            _if_any(session, f"SELECT {rows.ORDER_COLUMNS} FROM orders WHERE id IN %s", order_ids),
            _if_any(
                session,
                "SELECT sale_id, buyer_id, CAST(SUM(units) AS SIGNED), MAX(buyer_limit) FROM orders"
                " FORCE INDEX (by_buyer) WHERE buyer_id IN %s AND sale_id IN %s AND units > 0"
                " GROUP BY buyer_id, sale_id",
                list(buyer_ids),
                list(scopes),
            ),
            _if_any(
                session,
                f"SELECT {rows.PAYMENT_COLUMNS} FROM payments WHERE order_id IN %s AND sale_id IN %s",
                paid_ids,
                [sale_id for sale_id, scope in scopes.items() if scope.paid_order_ids],
            ),
        )
        book = Book({account.sale.id: account for account in map(rows.read_account, accounts)}, self._clock.now_ms())
        book.orders = {order.id: order for order in map(rows.read_order, orders)}
        for sale_id, buyer_id, units, limit in allowances:
            book.allowances[sale_id, buyer_id] = Allowance(units, limit)
        for row in payments:
            book.file_payment(rows.read_payment(row))
        return book


def insert_events(session: Session, batches: list[tuple[Account, list[Event]]], now_ms: int, owed: bool) -> str:
    values = ",".join(
        session.quote((account.sale.id, now_ms, account.sale.test, len(events), _pack(events), owed))
        for account, events in batches
    )
    return f"INSERT INTO event_batches (sale_id, at_ms, test, size, events, owed) VALUES {values}"


def _if_any(session: Session, statement: str, *lists: list[str]) -> str:
    return session.sql(statement, *lists) if all(lists) else "DO 0"


def _writes(session: Session, book: Book, owed: bool) -> Iterator[str]:
    if book.new_orders:
        yield rows.insert_orders(session, (book.orders[order_id] for order_id in book.new_orders))
    if changed := book.changed_orders.difference(book.new_orders):
        yield rows.update_orders(session, (book.orders[order_id] for order_id in changed))
    if book.changed_payments:
        yield rows.upsert_payments(session, book.changed_payments)
    batches = [(book.accounts[sale_id], events) for sale_id, events in book.events.items()]
    for account, _ in batches:
        yield (
            f"UPDATE sales SET held = {account.held}, paid = {account.paid}, orders = {account.orders},"
            f" transitions = {account.transitions} WHERE id = {session.quote(account.sale.id)}"
        )
    if batches:
        yield insert_events(session, batches, book.now_ms, owed)
