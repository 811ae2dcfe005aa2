"""Keep one process in step with the fleet: time, rules, the shared breaker, the backlog and the catalogue."""

import contextlib

from app.domain.errors import Unavailable
from app.protection.fleet import Fleet
from app.protection.pool import MysqlPool
from app.protection.rulebook import Rulebook
from app.services.catalog import Catalog
from app.services.direct import DirectWrite
from app.stores.redis.control import Control
from app.stores.redis.till import Till


class Heartbeat:
    """The two halves run apart, so that one store's outage does not hold up news from the other."""

    def __init__(
        self,
        control: Control,
        fleet: Fleet,
        rulebook: Rulebook,
        pool: MysqlPool,
        catalog: Catalog,
        direct: DirectWrite,
        till: Till,
    ) -> None:
        self._control = control
        self._fleet = fleet
        self._rulebook = rulebook
        self._pool = pool
        self._catalog = catalog
        self._direct = direct
        self._till = till

    def listen(self) -> None:
        """Catch up once without joining the fleet, as far as the stores answer."""
        for job in (self._read_redis, self.with_mysql):
            with contextlib.suppress(Unavailable):
                job()

    def with_redis(self) -> None:
        self._direct.measure_rate()
        self._read_redis()
        self._fleet.beat()
        limit = self._rulebook.rules.tuning.backlog_limit
        self._till.backlog_limit = limit if self._fleet.backlog < limit else 0

    def with_mysql(self) -> None:
        self._rulebook.sync_with_mysql()
        self._catalog.refresh()
        self._pool.probe_if_idle(self._rulebook.sync_with_mysql)

    def _read_redis(self) -> None:
        rules_version, breaker_version = self._control.versions("rules", self._pool.breaker.document)
        self._rulebook.sync_with_redis(rules_version)
        self._pool.breaker.sync(breaker_version)
