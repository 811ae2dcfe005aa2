"""The rules in force. Redis spreads them within a second, MySQL keeps them, and the newest copy wins."""

import contextlib
import logging
from collections.abc import Callable

import msgspec

from app.domain.errors import Unavailable
from app.domain.rules import Change, Rules
from app.stores.clock import Clock
from app.stores.mysql.documents import Documents
from app.stores.redis.control import Control

log = logging.getLogger(__name__)

_MAX_ATTEMPTS = 20
_decode = msgspec.json.Decoder(Rules).decode


class Rulebook:
    def __init__(self, control: Control, documents: Documents, clock: Clock) -> None:
        self.rules = Rules()
        self._control = control
        self._documents = documents
        self._clock = clock
        self._listeners: list[Callable[[Rules], None]] = []

    def watch(self, listener: Callable[[Rules], None]) -> None:
        """Call `listener` now, and with each new version."""
        self._listeners.append(listener)
        listener(self.rules)

    def set(self, values: dict[str, object]) -> Rules:
        """Change some rules for the whole fleet, as `Rules.with_value` names them. One store is enough."""
        if not values:
            return self.rules
        shared, kept = _tried(self.catch_up), _tried(self.sync_with_mysql)
        for _ in range(_MAX_ATTEMPTS):
            rules = self.rules
            for rule, value in values.items():
                rules = rules.with_value(rule, value, self._clock.now_ms())
            if not shared or self._publish(self.rules.version, rules):
                break
        else:
            raise Unavailable("Others are changing the rules too.")
        saved = kept and _tried(lambda: self._documents.save_rules(rules))
        if not shared and not saved:
            raise Unavailable("No store could take the rules.")
        self._adopt(rules)
        log.info("rules changed: %s", ", ".join(values))
        return rules

    def latest(self) -> Rules:
        """The rules, with a change made elsewhere a moment ago."""
        _tried(self.catch_up)
        return self.rules

    def changes(self, limit: int) -> list[Change]:
        """The latest changes, newest first, with those that MySQL does not have yet."""
        changes = {change.version: change for change in self.rules.changes}
        with contextlib.suppress(Unavailable):
            changes |= {change.version: change for change in self._documents.changes(limit)}
        return [changes[version] for version in sorted(changes, reverse=True)[:limit]]

    def catch_up(self) -> None:
        self.sync_with_redis(*self._control.versions("rules"))

    def sync_with_redis(self, version: int) -> None:
        if version > self.rules.version and (document := self._control.read("rules")):
            self._adopt(_decode(document))
        elif version < self.rules.version:
            self._publish(version, self.rules)

    def sync_with_mysql(self) -> None:
        version = self._documents.version("rules")
        if version > self.rules.version:
            self._adopt(self._documents.rules())
        elif version < self.rules.version:
            self._documents.save_rules(self.rules)

    def _publish(self, seen: int, rules: Rules) -> bool:
        newer = self._control.swap("rules", seen, rules.version, msgspec.json.encode(rules))
        if newer:
            self._adopt(_decode(newer))
        return newer is None

    def _adopt(self, rules: Rules) -> None:
        if rules.version > self.rules.version:
            self.rules = rules
            for listener in self._listeners:
                listener(rules)


def _tried(job: Callable[[], None]) -> bool:
    try:
        job()
    except Unavailable:
        return False
    return True
