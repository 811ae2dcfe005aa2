"""Cancel all of a sale's unpaid orders, as after a wrong price."""

from msgspec import Struct

from app.domain.orders import Order
from app.services.compensation import Compensation
from app.services.fulfilment import Fulfilment
from app.stores.mysql.accounts import Accounts
from app.stores.mysql.ledger import Scope
from app.stores.mysql.records import Records

_BATCH = 500  # buyers and payments wait for the sale's row while one is cancelled


class Cancelled(Struct):
    sale_id: str
    orders: int
    units: int
    dry_run: bool


class BulkCancel:
    def __init__(
        self, fulfilment: Fulfilment, compensation: Compensation, records: Records, accounts: Accounts
    ) -> None:
        self._fulfilment = fulfilment
        self._compensation = compensation
        self._records = records
        self._accounts = accounts

    def run(self, sale_id: str, dry_run: bool) -> Cancelled:
        """Cancel every order of a sale that is unpaid now, or count them. Later orders are left alone."""
        self._accounts.get(sale_id)
        self._compensation.drain(sale_id)  # so that accepted orders are included, and paid ones spared
        last_seq, result = self._accounts.get(sale_id).orders, Cancelled(sale_id, 0, 0, dry_run)
        for page in self._records.order_pages(sale_id):
            unpaid = [order for order in page if order.status == "confirmed" and order.seq <= last_seq]
            if unpaid and not dry_run:
                batches = [unpaid[at : at + _BATCH] for at in range(0, len(unpaid), _BATCH)]
                unpaid = [order for batch in batches for order in self._cancel(sale_id, batch)]
            result.orders += len(unpaid)
            result.units += sum(order.quantity for order in unpaid)
            if page[-1].seq >= last_seq:
                break
        return result

    def _cancel(self, sale_id: str, orders: list[Order]) -> list[Order]:
        self._compensation.drain(sale_id)  # a payment that was acknowledged meanwhile keeps its order
        with self._fulfilment.changing(sale_id, Scope({order.id for order in orders})) as book:
            unpaid = [order for order in book.orders.values() if order.status == "confirmed"]
            for order in unpaid:
                book.cancel(sale_id, order.id)
        return unpaid
