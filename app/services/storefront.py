"""What anyone may see of a sale: from Redis, or from a snapshot while Redis cannot say."""

from collections.abc import Sequence
from time import monotonic

from cachetools import LRUCache

from app.domain.errors import Unavailable, unknown_sale
from app.domain.sales import Sale, Shelf, is_name
from app.domain.views import SaleView
from app.protection.redis_watch import RedisWatch
from app.protection.rulebook import Rulebook
from app.services.catalog import Catalog
from app.services.sold_out import SoldOut
from app.stores.clock import Clock
from app.stores.redis.shelves import Shelves

_REDIS_WAIT_S = 0.4
_SNAPSHOTS = 10_000


class Storefront:
    def __init__(
        self,
        shelves: Shelves,
        catalog: Catalog,
        watch: RedisWatch,
        sold_out: SoldOut,
        rulebook: Rulebook,
        clock: Clock,
    ) -> None:
        self._shelves = shelves
        self._catalog = catalog
        self._watch = watch
        self._sold_out = sold_out
        self._rulebook = rulebook
        self._clock = clock
        self._snapshots: LRUCache[str, tuple[float, Sale, int]] = LRUCache(_SNAPSHOTS)

    def page(self, sale_id: str) -> SaleView:
        if not is_name(sale_id):
            raise unknown_sale()
        view = self._views([sale_id])[0]
        if view.state == "sold_out":
            self._sold_out.note(sale_id)
        return view

    def campaign(self, name: str | None) -> list[SaleView]:
        """A campaign's sales by start time. Without a name, all that are neither finished nor tests."""
        if not self._watch.troubles:
            self._catalog.catch_up()
        accounts = self._catalog.campaign(name) if name else [a for a in self._catalog.live() if not a.sale.test]
        return self._views([account.sale.id for account in sorted(accounts, key=lambda a: a.sale.starts_ms)])

    def _views(self, sale_ids: Sequence[str]) -> list[SaleView]:
        asked = [sale_id for sale_id in sale_ids if self._watch.serves_pages_of(sale_id)]
        shelves = dict(zip(asked, self._shelves.look_all(asked, _REDIS_WAIT_S, from_replica=True), strict=True))
        return [self._view(sale_id, shelves.get(sale_id)) for sale_id in sale_ids]

    def _view(self, sale_id: str, shelf: Shelf | Unavailable | None) -> SaleView:
        now_ms = self._clock.now_ms()
        if isinstance(shelf, Shelf):
            self._snapshots[sale_id] = (monotonic(), shelf.sale, shelf.taken)
            return SaleView.of(shelf.sale, shelf.taken, now_ms)
        account = self._catalog.find(sale_id)
        if account.retired:
            return SaleView.of(account.sale, account.taken, now_ms)
        warmed = (self._catalog.loaded_at, account.sale, account.taken)
        made_at, sale, taken = max(warmed, self._snapshots.get(sale_id, warmed), key=lambda copy: copy[0])
        tuning = self._rulebook.rules.tuning
        if made_at + tuning.snapshot_ttl_s - monotonic() <= tuning.snapshot_margin_s:
            raise Unavailable("The stock cannot be read, and its snapshot is too old to show.")
        return SaleView.of(sale, taken, now_ms, stale=True)
