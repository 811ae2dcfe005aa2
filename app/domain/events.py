"""What the shop is told: one event a transition, written in the transaction that made it."""

from typing import Literal

from msgspec import Struct

from app.domain.orders import Order, Payment

EventType = Literal[
    "order.confirmed",
    "order.rejected",
    "order.extended",
    "order.paid",
    "order.cancelled",
    "order.expired",
    "order.refunded",
    "payment.refund_due",
    "payment.refunded",
    "sale.settled",
]


class Event(Struct, array_like=True, gc=False):
    """Stored as a MessagePack array: add fields at the end only."""

    type: EventType
    order: Order | None = None  # as the transition left it
    payment: Payment | None = None
    trace: str = ""
    unsold: int | None = None
