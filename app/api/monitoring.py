"""The fleet's figures, for Prometheus and for the console. Both answer with any store down."""

from app.api.answer import NO_STORE, Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.services.metrics import Exposition
from app.services.stats import Stats

api = Api("monitoring")

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


@api.handles("GET /metrics", "metrics or admin", {200: str})
def get_metrics(call: Call) -> Answer:
    """Read the whole fleet's metrics, in Prometheus's text format."""
    body = Exposition(call.backend.monitor.read(with_stock=True)).text()
    return Answer(200, [("Content-Type", _PROMETHEUS_TEXT), ("Content-Length", str(len(body))), NO_STORE], [body])


@api.handles("GET /admin/v1/stats", "admin", {200: Stats})
def get_stats(call: Call) -> Answer:
    """Read the fleet's cumulative answers and latency, its backlog, and each worker's state."""
    return json_answer(Stats.of(call.backend.monitor.read()))
