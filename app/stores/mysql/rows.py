"""Sales, orders and payments as MySQL rows, and back."""

from collections.abc import Iterable

import msgspec

from app.domain.orders import Order, Payment
from app.domain.sales import Account, Sale
from app.stores.mysql.database import Row, Session

ACCOUNT_COLUMNS = "terms, held, paid, orders, transitions, epoch, version, edits, retired"
ORDER_COLUMNS = ", ".join(Order.__struct_fields__[1:])
PAYMENT_COLUMNS = ", ".join(Payment.__struct_fields__[1:])

_read_terms = msgspec.json.Decoder(Sale).decode


def read_account(row: Row) -> Account:
    terms, held, paid, orders, transitions, epoch, version, edits, retired = row
    return Account(_read_terms(terms), held, paid, orders, transitions, epoch, version, edits, bool(retired))


def read_order(row: Row) -> Order:
    return Order(1, *row)


def read_payment(row: Row) -> Payment:
    payment = Payment(1, *row)
    payment.restock = bool(payment.restock)
    return payment


def insert_orders(session: Session, orders: Iterable[Order]) -> str:
    # Quoting every value through the driver would cost more than MySQL spends on the row. Numbers are
    # typed as such wherever an order is decoded, and the few distinct words of a batch are quoted once.
    quote, words = session.quote, _Quoted(session)
    rows = ",".join(
        f"({o.version},{words[o.status]},{quote(o.buyer_id)},{o.quantity},{o.units},{o.epoch},{o.price_minor},"
        f"{words[o.currency]},{words[o.sku]},{o.buyer_limit},{o.hold_s},{o.grace_s},{o.reserved_ms},"
        f"{o.expires_ms},{words[o.reason]},{quote(o.id)},{words[o.sale_id]},{o.seq},{o.stored_ms},"
        f"{o.released_ms},{o.due_ms if o.status == 'confirmed' else 'NULL'})"
        for o in orders
    )
    return f"INSERT INTO orders ({ORDER_COLUMNS}, due_ms) VALUES {rows}"


def update_orders(session: Session, orders: Iterable[Order]) -> str:
    changing = ("version", "status", "units", "expires_ms", "released_ms", "due_ms")
    return insert_orders(session, orders) + _or_update(changing)


def upsert_payments(session: Session, payments: Iterable[Payment]) -> str:
    rows = ",".join(session.quote(msgspec.structs.astuple(payment)[1:]) for payment in payments)
    changing = ("refund_id", "refunded_ms", "restock")
    return f"INSERT INTO payments ({PAYMENT_COLUMNS}) VALUES {rows}" + _or_update(changing)


def _or_update(columns: Iterable[str]) -> str:
    return " ON DUPLICATE KEY UPDATE " + ", ".join(f"{column} = VALUES({column})" for column in columns)


class _Quoted(dict[str, str]):
    def __init__(self, session: Session) -> None:
        self._quote = session.quote

    def __missing__(self, word: str) -> str:
        quoted = self[word] = self._quote(word)
        return quoted
