"""The `deliveries` table: the window of the feed that webhook workers are sending, and what is parked.

Only an order's earliest row is ever due. Whatever adds or removes rows holds the lock on `webhook_head`,
so that exactly one row takes its place.
"""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from app.domain.deliveries import Delivery, refilled
from app.domain.errors import NotFound
from app.stores.clock import Clock
from app.stores.mysql.database import Database, Session

_COLUMNS = ", ".join(Delivery.__struct_fields__)
_REPLAY = (
    "UPDATE deliveries SET due_ms = %s, parked_ms = 0, attempts = 0, timeouts = 0, failing_ms = 0 WHERE parked_ms > 0"
)
_CHUNK = 5000


class Backlog(Struct):
    waiting: int = 0  # counts test sales' events too, until the workers have read past them
    parked: int = 0
    oldest_ms: int = 0  # of the events that are neither parked nor behind a parked one


class Turn:
    """One transaction under the lock. A result counts only from the sender that still holds its lease."""

    def __init__(self, session: Session, clock: Clock) -> None:
        locking = "SELECT last_seq, tokens, filled_ms FROM webhook_head WHERE id = 1 FOR UPDATE"
        self.last_seq, self._tokens, self._filled_ms = session.begin(locking)[0][0]
        self._now_ms = clock.now_ms()
        self._session = session

    def purged(self, sale_ids: set[str]) -> set[str]:
        """Which of these sales are gone. A purge of the others waits for this turn, and then takes what it added."""
        found = self._session.rows("SELECT id FROM sales WHERE id IN %s LOCK IN SHARE MODE", list(sale_ids))
        return sale_ids - {sale_id for (sale_id,) in found}

    def add(self, deliveries: Sequence[Delivery]) -> None:
        started = set(self._firsts(deliveries))
        for delivery in deliveries:
            order = delivery.sale_id, delivery.order_id
            delivery.due_ms = None if order in started else self._now_ms
            started.add(order)
        rows = ",".join(self._session.quote(astuple(delivery)) for delivery in deliveries)
        self._session.run(f"INSERT INTO deliveries ({_COLUMNS}) VALUES {rows}")

    def remove(self, deliveries: Sequence[Delivery], sender: str = "") -> None:
        """Delete rows, and let the next event of each order go."""
        seqs = [delivery.seq for delivery in deliveries]
        self._session.change("DELETE FROM deliveries WHERE seq IN %s AND sender = %s", seqs, sender)
        if firsts := list(self._firsts(deliveries).values()):
            promote = "UPDATE deliveries FORCE INDEX (PRIMARY) SET due_ms = %s WHERE seq IN %s"
            self._session.change(f"{promote} AND due_ms IS NULL AND parked_ms = 0", self._now_ms, firsts)

    def give_back(self, deliveries: Iterable[Delivery], sender: str) -> None:
        update = (
            "UPDATE deliveries SET attempts = %s, timeouts = %s, failing_ms = %s, error = %s, parked_ms = %s,"
            " due_ms = %s, sender = '' WHERE seq = %s AND sender = %s"
        )
        sql = self._session.sql
        self._session.run(
            *(
                sql(update, d.attempts, d.timeouts, d.failing_ms, d.error, d.parked_ms, d.due_ms, d.seq, sender)
                for d in deliveries
            )
        )

    def renew(self, seqs: Collection[int], sender: str, lease_ms: int) -> None:
        update = "UPDATE deliveries SET due_ms = %s WHERE seq IN %s AND sender = %s"
        self._session.change(update, self._now_ms + lease_ms, list(seqs), sender)

    def pace(self, rate_per_s: float, owed: int) -> int:
        """Charge for `owed` requests that could not wait for a token. Returns how many more may go now."""
        self._tokens = refilled(self._tokens, self._now_ms - self._filled_ms, rate_per_s) - owed
        self._filled_ms = max(self._filled_ms, self._now_ms)
        return max(0, int(self._tokens))

    def lease(self, limit: int, sender: str, lease_ms: int) -> list[Delivery]:
        """Take those that have been due longest, at a token each."""
        select = f"SELECT {_COLUMNS} FROM deliveries FORCE INDEX (by_due) WHERE due_ms <= %s ORDER BY due_ms, seq"
        due = [Delivery(*row) for row in self._session.rows(f"{select} LIMIT %s", self._now_ms, limit)]
        if due:
            update = "UPDATE deliveries SET due_ms = %s, sender = %s WHERE seq IN %s"
            self._session.change(update, self._now_ms + lease_ms, sender, [delivery.seq for delivery in due])
            self._tokens -= len(due)
        return due

    def parked(self, seq: int) -> Delivery:
        select = f"SELECT {_COLUMNS} FROM deliveries WHERE seq = %s AND parked_ms > 0 FOR UPDATE"
        found = self._session.rows(select, seq)
        if not found:
            raise _not_parked()
        return Delivery(*found[0])

    def drop(self) -> bool:
        """Delete the latest rows, so that none is left waiting behind a deleted one. True if more may be left."""
        return self._session.change("DELETE FROM deliveries ORDER BY seq DESC LIMIT %s", _CHUNK) == _CHUNK

    def commit(self) -> None:
        save = "UPDATE webhook_head SET last_seq = %s, tokens = %s, filled_ms = %s WHERE id = 1"
        self._session.commit(self._session.sql(save, self.last_seq, self._tokens, self._filled_ms))

    def _firsts(self, deliveries: Sequence[Delivery]) -> dict[tuple[str, str], int]:
        """The earliest row that the table has for each of these orders."""
        rows = self._session.rows(
            "SELECT sale_id, order_id, MIN(seq) FROM deliveries FORCE INDEX (by_order)"
            " WHERE (sale_id, order_id) IN %s GROUP BY sale_id, order_id",
            list({(delivery.sale_id, delivery.order_id) for delivery in deliveries}),
        )
        return {(sale_id, order_id): seq for sale_id, order_id, seq in rows}


class Deliveries:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    @contextlib.contextmanager
    def turn(self) -> Iterator[Turn]:
        with self._database.session() as session:
            turn = Turn(session, self._clock)
            yield turn
            turn.commit()

    def peek(self, at_most: int) -> tuple[int, int]:
        """How far the feed has been read, and how many rows are due. Takes no lock."""
        due = "SELECT 1 FROM deliveries FORCE INDEX (by_due) WHERE due_ms <= %s LIMIT %s"
        select = f"SELECT last_seq, (SELECT COUNT(*) FROM ({due}) AS due) FROM webhook_head"
        last_seq, count = self._database.rows(select, self._clock.now_ms(), at_most)[0]
        return last_seq, count

    def backlog(self) -> Backlog:
        unread, rows, parked, *oldest = self._database.rows(
            "SELECT f.last_seq - w.last_seq,"
            " (SELECT COUNT(*) FROM deliveries),"
            " (SELECT COUNT(*) FROM deliveries WHERE parked_ms > 0),"
            " (SELECT MIN(created_ms) FROM deliveries FORCE INDEX (by_due) WHERE due_ms IS NOT NULL),"
            " (SELECT at_ms FROM event_batches FORCE INDEX (by_seq)"
            "  WHERE last_seq > (SELECT last_seq FROM webhook_head) ORDER BY last_seq LIMIT 1)"
            " FROM feed_head f, webhook_head w"
        )[0]
        return Backlog(unread + rows - parked, parked, min(filter(None, oldest), default=0))

    def parked(self, after: int, limit: int) -> list[tuple[Delivery, int]]:
        """Each parked delivery, with the number of its order's events that wait behind it."""
        behind = "SELECT COUNT(*) - 1 FROM deliveries o WHERE o.sale_id = d.sale_id AND o.order_id = d.order_id"
        select = f"SELECT {_COLUMNS}, ({behind}) FROM deliveries d WHERE parked_ms > 0 AND seq > %s ORDER BY seq"
        return [(Delivery(*row[:-1]), row[-1]) for row in self._database.rows(f"{select} LIMIT %s", after, limit)]

    def replay(self, seq: int) -> None:
        if not self._database.change(f"{_REPLAY} AND seq = %s", self._clock.now_ms(), seq):
            raise _not_parked()

    def replay_all(self) -> int:
        """Those that are parked again while this runs are left parked."""
        now_ms, replayed = self._clock.now_ms(), 0
        while changed := self._database.change(f"{_REPLAY} AND parked_ms <= %s LIMIT %s", now_ms, now_ms, _CHUNK):
            replayed += changed
        return replayed


def _not_parked() -> NotFound:
    return NotFound("No parked delivery has this event id.", code="not_parked", field="id")
