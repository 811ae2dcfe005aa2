"""An admin's calls on the webhooks that the shop has not taken."""

from msgspec import Struct

from app.api.answer import Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.api.events import EventQuery
from app.services.hand_off import ParkedView, WebhookStatus

api = Api("admin_webhooks")


class ParkedList(Struct):
    deliveries: list[ParkedView]
    next: int | None


class Requeued(Struct):
    replayed: int


class Dismissed(Struct):
    dismissed: int


@api.handles("GET /admin/v1/webhooks", "admin", {200: WebhookStatus})
def get_webhook_status(call: Call) -> Answer:
    """Read how far the webhooks are behind."""
    return json_answer(call.backend.hand_off.status())


@api.handles("GET /admin/v1/webhooks/parked", "admin", {200: ParkedList})
def list_parked(call: Call, query: EventQuery) -> Answer:
    """List the parked deliveries, each with its event and its last error."""
    parked = call.backend.hand_off.parked(query.after, query.limit)
    return json_answer(ParkedList(parked, parked[-1].id if len(parked) == query.limit else None))


@api.handles("POST /admin/v1/webhooks/parked/replay", "admin", {200: Requeued})
def replay_all_parked(call: Call) -> Answer:
    """Queue every parked delivery again."""
    return json_answer(Requeued(call.backend.hand_off.replay()))


@api.handles("POST /admin/v1/webhooks/parked/<int:event_id>/replay", "admin", {200: Requeued})
def replay_parked(call: Call, event_id: int) -> Answer:
    """Queue one parked delivery again."""
    return json_answer(Requeued(call.backend.hand_off.replay(event_id)))


@api.handles("POST /admin/v1/webhooks/parked/<int:event_id>/dismiss", "admin", {200: Dismissed})
def dismiss_parked(call: Call, event_id: int) -> Answer:
    """Give up a parked delivery, so that its order's later events go out."""
    call.backend.hand_off.dismiss(event_id)
    return json_answer(Dismissed(1))
