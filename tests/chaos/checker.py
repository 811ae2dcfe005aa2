"""Hold what the crowd was told against what MySQL and Redis hold.

It reads rows and adds them up by itself: the service's own counters and audit are under test too.
"""

from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field

import msgspec

from app.domain.events import Event
from app.domain.orders import order_id_for

PROMISES = ("oversold", "lost", "twice", "stranded", "slow")

Row = namedtuple("Row", "id buyer_id quantity status expires_ms released_ms")

_HOLDING = ("confirmed", "paid")
_read_events = msgspec.msgpack.Decoder(list[Event]).decode


@dataclass
class Verdict:
    orders: int = 0
    gone_with_redis: int = 0  # answered 202, and not yet in MySQL when Redis's data was destroyed
    breaches: dict = field(default_factory=lambda: defaultdict(list))  # by promise, or "other"

    def breach(self, promise, what):
        self.breaches[promise].append(what)

    def summary(self):
        return {promise: f"{len(found)}, such as {found[:3]}" for promise, found in self.breaches.items()}


def check_sale(verdict, client, shelf, purchases, wipes=()):
    """Judge a quiet sale. `wipes` are the stretches of time in which a 202 may have gone with Redis's data."""
    sale = shelf.sale
    select = f"SELECT {', '.join(Row._fields)} FROM orders WHERE sale_id = %s"
    rows = [Row(*row) for row in client.sql(select, sale.id)]
    payments = client.sql("SELECT order_id, outcome, received_ms FROM payments WHERE sale_id = %s", sale.id)
    batches = client.sql("SELECT events FROM event_batches WHERE sale_id = %s ORDER BY id", sale.id)
    (counters,) = client.sql("SELECT held, paid FROM sales WHERE id = %s", sale.id)
    events = [event for (batch,) in batches for event in _read_events(batch) if event.order]

    verdict.orders += len(rows)
    _check_stock(verdict, sale, rows, events)
    _check_transitions(verdict, rows, events)
    _check_counts(verdict, shelf, rows, counters)
    unclaimed, payments = {row.id: row for row in rows}, {order_id: rest for order_id, *rest in payments}
    for purchase in purchases:
        row = unclaimed.pop(purchase.id or order_id_for(sale.id, purchase.buyer, purchase.key), None)
        _check_purchase(verdict, purchase, row, payments.get(purchase.id), wipes)
    for order_id in unclaimed:
        verdict.breach("twice", f"no key accounts for the order {order_id}")


def check_waits(verdict, name, window, patience_s):
    for wait_s in window.waits_s:
        if wait_s > patience_s:
            verdict.breach("slow", f"{name}: {wait_s:.2f} s")


def _check_stock(verdict, sale, rows, events):
    """At the end, and after every commit on the way there."""
    by_buyer = Counter()
    for row in rows:
        by_buyer[row.buyer_id] += row.quantity * (row.status in _HOLDING)
    most, most_of_one = by_buyer.total(), max(by_buyer.values(), default=0)
    taken, by_buyer = 0, Counter()
    for event in events:
        moved = {"order.confirmed": 1, "order.cancelled": -1, "order.expired": -1}.get(event.type, 0)
        taken += moved * event.order.quantity
        by_buyer[event.order.buyer_id] += moved * event.order.quantity
        most, most_of_one = max(most, taken), max(most_of_one, by_buyer[event.order.buyer_id])
    if most > sale.stock:
        verdict.breach("oversold", f"{sale.id} sold {most} of {sale.stock}")
    if most_of_one > sale.per_buyer_limit:
        verdict.breach("oversold", f"{sale.id} sold {most_of_one} to one buyer")


def _check_transitions(verdict, rows, events):
    histories = defaultdict(list)
    for event in events:
        if event.type.startswith("order."):
            histories[event.order.id].append(event.type.removeprefix("order."))
    for row in rows:
        if histories[row.id] not in _histories_of(row.status):
            verdict.breach("twice", f"{row.id} is {row.status} after {histories[row.id]}")


def _histories_of(status):
    if status == "refund_due":
        return [["rejected"], ["confirmed", "cancelled"], ["confirmed", "expired"]]
    return [[status] if status in ("confirmed", "rejected") else ["confirmed", status]]


def _check_counts(verdict, shelf, rows, counters):
    held, paid = (sum(row.quantity for row in rows if row.status == status) for status in _HOLDING)
    if counters != (held, paid):
        verdict.breach("stranded", f"{shelf.sale.id}: MySQL counts {counters}, and its orders {held, paid}")
    if (shelf.taken, shelf.pending, shelf.backlog) != (held + paid, 0, 0):
        verdict.breach("stranded", f"the orders hold {held + paid} units, and Redis has {shelf}")


def _check_purchase(verdict, purchase, row, payment, wipes):
    is_kept = row is not None and row.status != "rejected"
    if not purchase.id:
        if is_kept and purchase.refused and not purchase.in_doubt:
            verdict.breach("stranded", f"{row.id} was refused, and is {row.status}")
    elif not is_kept or purchase.forgotten:
        if not purchase.said_stored and _overlaps(purchase.accepted_between, wipes):
            verdict.gone_with_redis += 1
        else:
            verdict.breach("twice" if is_kept else "lost", f"{purchase} is {row}")
    elif (row.buyer_id, row.quantity) != (purchase.buyer, purchase.quantity):
        verdict.breach("lost", f"{purchase} was stored as {row}")
    elif purchase.cancelled and row.status in _HOLDING:
        verdict.breach("lost", f"the cancel of {row}")
    elif purchase.payment:
        _check_payment(verdict, purchase, row, payment, wipes)


def _check_payment(verdict, purchase, row, payment, wipes):
    if payment is None:
        if purchase.payment == "pending" and _overlaps(purchase.paid_between, wipes):
            verdict.gone_with_redis += 1
        else:
            verdict.breach("lost", f"the payment of {row}")
        return
    outcome, received_ms = payment
    if purchase.payment not in ("pending", outcome) or (outcome == "applied") != (row.status == "paid"):
        verdict.breach("lost", f"a payment that was {purchase.payment} is {outcome}, for {row}")
    elif received_ms < row.expires_ms <= row.released_ms and not (purchase.cancelled or purchase.in_doubt):
        # A hold that ended after its time was not cancelled. It must wait for a payment that came in time.
        if _overlaps(purchase.paid_between, wipes):
            verdict.gone_with_redis += 1
        else:
            verdict.breach("lost", f"{row} expired, though it was paid at {received_ms}")


def _overlaps(between, stretches):
    return any(between[0] <= end and between[1] >= start for start, end in stretches)
