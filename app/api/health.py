"""Probes for a load balancer or a supervisor. Neither waits for a server."""

from msgspec import Struct

from app.api.answer import Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.domain.errors import Unavailable

api = Api("health")


class Health(Struct):
    status: str


@api.handles("GET /healthz", "anyone", {200: Health})
def get_health(call: Call) -> Answer:
    """The worker is running."""
    return json_answer(Health("ok"))


@api.handles("GET /readyz", "anyone", {200: Health})
def get_readiness(call: Call) -> Answer:
    """The worker can take orders: it knows the sales, and Redis answers. It needs no MySQL for that."""
    backend = call.backend
    if not backend.catalog.loaded_at or len(backend.redis_watch.troubles) >= len(backend.redis.primaries()):
        raise Unavailable("Not ready.", code="not_ready")
    return json_answer(Health("ready"))
