"""The events of all sales as one sequence that only ever grows at its end.

An auto-increment id is taken before the commit, so a row can appear behind a reader's cursor. Events are
therefore numbered after their commit, by whoever reads next, under the lock on `feed_head`. A sale's own
transactions are serial, so its events keep their order.
"""

import msgspec

from app.domain.events import Event, NumberedEvent
from app.stores.mysql.database import Database, Session

MAX_PAGE = 1000

_HEAD = "SELECT last_seq FROM feed_head WHERE id = 1"
_UNNUMBERED = "SELECT id, size FROM event_batches FORCE INDEX (by_seq) WHERE last_seq IS NULL ORDER BY id LIMIT"

_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_read_event = msgspec.msgpack.Decoder(Event).decode


class Feed:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, after: int, limit: int) -> list[NumberedEvent]:
        """The next events. A page shorter than `limit` ends with the last one committed before this call."""
        with self._database.session() as session:
            _number(session)
            return _page(session, after, limit)

    def number(self) -> bool:
        """Number what has been committed, as far as one short transaction goes. True if more may be left."""
        with self._database.session() as session:
            return _number(session) == MAX_PAGE

    def head(self) -> int:
        return int(self._database.rows(_HEAD)[0][0])


def _number(session: Session) -> int:
    if not session.rows(f"{_UNNUMBERED} 1"):
        return 0
    [(last_seq,)], batches = session.begin(f"{_HEAD} FOR UPDATE", f"{_UNNUMBERED} {MAX_PAGE}")
    if not batches:  # another reader has just done it
        session.commit()
        return 0
    cases = []
    for batch_id, size in batches:
        last_seq += size
        cases.append(f"WHEN {batch_id} THEN {last_seq}")
    ids = [batch_id for batch_id, _ in batches]
    session.commit(
        session.sql(f"UPDATE event_batches SET last_seq = CASE id {' '.join(cases)} END WHERE id IN %s", ids),
        f"UPDATE feed_head SET last_seq = {last_seq} WHERE id = 1",
    )
    return len(batches)


def _page(session: Session, after: int, limit: int) -> list[NumberedEvent]:
    # A batch may hold thousands of events, so the sizes decide which batches are worth fetching.
    following = "FROM event_batches FORCE INDEX (by_seq) WHERE last_seq > %s"
    through, found = after, 0
    for through, size in session.rows(f"SELECT last_seq, size {following} ORDER BY last_seq LIMIT %s", after, limit):
        found += min(size, through - after)
        if found >= limit:
            break
    if not found:
        return []
    select = f"SELECT last_seq, sale_id, at_ms, test, events {following} AND last_seq <= %s ORDER BY last_seq"
    page: list[NumberedEvent] = []
    for last_seq, sale_id, at_ms, test, packed in session.rows(select, after, through):
        events = _split(packed)
        for seq, event in enumerate(events, last_seq - len(events) + 1):
            if seq > after and len(page) < limit:
                page.append(NumberedEvent(seq, sale_id, at_ms, bool(test), _read_event(event)))
    return page
