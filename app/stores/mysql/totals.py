"""Add up a sale's rows, beside the counters that should agree with them."""

from collections import defaultdict

from msgspec import Struct

from app.stores.mysql.accounts import COUNTS
from app.stores.mysql.database import Database

_TIMEOUT_S = 120
_UNITS = f"""
    SELECT held, paid, transitions, counted_held, counted_paid, counted_transitions
    FROM sales, (SELECT {COUNTS} FROM orders WHERE sale_id = %s) AS counted WHERE id = %s
"""
_MONEY = """
    SELECT currency, 'received', SUM(amount_minor) FROM payments WHERE sale_id = %s GROUP BY currency
    UNION ALL
    SELECT currency, IF(refunded_ms > 0, 'refunded', 'refund_due') AS state, SUM(amount_minor) FROM payments
    WHERE sale_id = %s AND (refunded_ms > 0 OR outcome = 'refund_due') GROUP BY currency, state
    UNION ALL
    SELECT currency, 'kept', SUM(amount_minor) FROM orders WHERE sale_id = %s AND status = 'paid' GROUP BY currency
"""


class Money(Struct):
    """`kept` is what the paid orders cost. The others are summed from the payments."""

    received_minor: int = 0
    kept_minor: int = 0
    refunded_minor: int = 0
    refund_due_minor: int = 0

    @property
    def balances(self) -> bool:
        return self.received_minor == self.kept_minor + self.refunded_minor + self.refund_due_minor


class Totals(Struct):
    counters: dict[str, tuple[int, int]]  # by name: as the sale's row has it, and as its orders add up
    money: dict[str, Money]  # by currency


def add_up(database: Database, sale_id: str) -> Totals:
    """Each statement sees one instant, so a live sale raises no false alarm, and nothing is locked."""
    with database.session(_TIMEOUT_S) as session:
        (units,), sums = session.run(session.sql(_UNITS, *[sale_id] * 2), session.sql(_MONEY, *[sale_id] * 3))
    money: dict[str, Money] = defaultdict(Money)
    for currency, name, amount in sums:
        setattr(money[currency], f"{name}_minor", int(amount))
    names = ("held", "paid", "transitions")
    return Totals({name: (units[at], int(units[at + 3])) for at, name in enumerate(names)}, dict(money))
