"""The shop reads the feed of events."""

from typing import Annotated

from msgspec import Meta, Struct

from app.api.answer import Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.domain.events import EventView
from app.stores.mysql.feed import MAX_PAGE

api = Api("events")


class EventQuery(Struct):
    """`after` is an event's `id` or an earlier page's `next`. Left out, empty or 0, it is the beginning."""

    after: Annotated[int, Meta(ge=0, le=2**62)] = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE)] = 100


class EventList(Struct):
    events: list[EventView]
    next: int


@api.handles("GET /v1/events", "shop", {200: EventList})
def list_events(call: Call, query: EventQuery) -> Answer:
    """List the events after a cursor, oldest first. Following `next` skips none."""
    page = call.backend.pool.call(lambda: call.backend.feed.read(query.after, query.limit))
    return json_answer(EventList([event.view() for event in page], page[-1].seq if page else query.after))
