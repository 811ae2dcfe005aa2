"""A sale: its terms, and the state that they put it in at a given time."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from app.domain.errors import Conflict, Invalid
from app.domain.times import Moment, to_ms

# A name goes into URLs and Redis hash tags, so it keeps to characters that are plain in both.
_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$(?!\n)"
_YEAR_S = 366 * 86_400
_GRACE_S = 30
MAX_AMOUNT = 10**12

Name = Annotated[str, Meta(pattern=_NAME)]
HoldSeconds = Annotated[int, Meta(ge=1, le=_YEAR_S)]
SaleState = Literal["scheduled", "open", "sold_out", "paused", "ended"]

is_name = re.compile(_NAME).match


class StockTaken(Conflict):
    """A cut would go below what is held and paid. `taken` has the units of each sale that refuses."""

    def __init__(self, taken: dict[str, int]) -> None:
        super().__init__(
            f"stock: {max(taken.values())} units are taken already", code="stock_below_taken", field="stock"
        )
        self.taken = taken


class Sale(Struct, frozen=True, kw_only=True):
    """The terms of a sale. Redis and MySQL both keep them as this JSON, and the Lua scripts read it."""

    id: str
    title: str
    sku: str
    price_minor: int
    currency: str
    stock: int
    per_buyer_limit: int
    hold_s: int
    grace_s: int = _GRACE_S
    starts_ms: int = 0
    ends_ms: int = 0
    campaign: str = ""
    paused: bool = False
    test: bool = False

    def has_ended(self, now_ms: int) -> bool:
        return 0 < self.ends_ms <= now_ms

    def state(self, remaining: int, now_ms: int) -> SaleState:
        if self.has_ended(now_ms):
            return "ended"
        if self.paused:
            return "paused"
        if now_ms < self.starts_ms:
            return "scheduled"
        return "open" if remaining > 0 else "sold_out"


class SaleForm(Struct, kw_only=True, forbid_unknown_fields=True):
    """A sale as an operator states it. `stock` is the total, sold units included."""

    title: Annotated[str, Meta(min_length=1, max_length=200)]
    sku: Annotated[str, Meta(min_length=1, max_length=64)]
    price_minor: Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
    currency: Annotated[str, Meta(pattern=r"^[A-Za-z]{3}$(?!\n)")]
    stock: Annotated[int, Meta(ge=0, le=MAX_AMOUNT)]
    per_buyer_limit: Annotated[int, Meta(ge=1, le=MAX_AMOUNT)]
    hold_s: HoldSeconds
    grace_s: Annotated[int, Meta(ge=0, le=_YEAR_S)] | None = _GRACE_S
    starts_at: Moment | None = None
    ends_at: Moment | None = None
    campaign: Annotated[str, Meta(max_length=64)] | None = None
    test: bool = False

    def to_sale(self, sale_id: str) -> Sale:
        if not is_name(sale_id):
            raise Invalid("id: must be 1 to 64 letters, digits, dots, dashes or underscores", field="id")
        fields = structs.asdict(self)
        starts_ms = to_ms(fields.pop("starts_at"), "starts_at")
        ends_ms = to_ms(fields.pop("ends_at"), "ends_at")
        if 0 < ends_ms <= starts_ms:
            raise Invalid("ends_at: must be later than starts_at", field="ends_at")
        fields.update(currency=self.currency.upper(), campaign=self.campaign or "")
        fields["grace_s"] = _GRACE_S if self.grace_s is None else self.grace_s
        return Sale(id=sale_id, starts_ms=starts_ms, ends_ms=ends_ms, **fields)


class Account(Struct):
    """A sale's row in MySQL: its terms, and the counters that every transaction moves under its lock."""

    sale: Sale
    held: int
    paid: int
    orders: int  # rows so far, which numbers the next one
    transitions: int  # changes of any order so far; Redis counts those it has seen
    epoch: int  # resyncs so far
    version: int  # of the terms
    edits: int  # versions handed out, some to edits that never finished
    retired: bool
    purged_ms: int = 0  # when an earlier sale with this id was purged, by the clock of its outbox

    @property
    def taken(self) -> int:
        return self.held + self.paid


class Shelf(Struct):
    """A sale as Redis has it at one instant."""

    sale: Sale
    taken: int
    pending: int  # the part of `taken` that Redis has not yet seen stored
    transitions: int
    epoch: int
    version: int
    backlog: int  # entries in the outbox
