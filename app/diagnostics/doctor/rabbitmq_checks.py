"""Whether the broker takes messages, and has the queues as the workers declare them."""

from collections.abc import Iterator

from app.diagnostics.doctor.findings import Finding, judged, version_finding
from app.stores.rabbitmq.examination import Broker

_DECLARE = "Start or restart the workers, which declare them."


def check_rabbitmq(broker: Broker, where: str) -> Iterator[Finding]:
    yield version_finding("rabbitmq", where, broker.version, (3, 10))
    detail = "it takes messages" if broker.takes_messages else "it blocks or refuses publishers"
    remedy = "Free memory or disk until `rabbitmq-diagnostics alarms` lists none, and check the user's permissions."
    yield judged("rabbitmq.alarms", broker.takes_messages, detail, remedy)
    yield from _topology(broker)
    # The delay queue has no consumer: its messages leave by expiring.
    read = [queue for lane, queue in broker.queues.items() if lane != "delay" and queue.standing == "ok"]
    if unread := [f"{queue.name} ({queue.ready} waiting)" for queue in read if not queue.consumers]:
        remedy = "Start the consumer, degraded and archiver workers. If they run, their logs say why they pause."
        yield Finding("rabbitmq.consumers", "fail", f"no consumer on {', '.join(unread)}", remedy)
    elif read:
        yield Finding("rabbitmq.consumers", "ok", f"{len(read)} queues have consumers")


def _topology(broker: Broker) -> Iterator[Finding]:
    parts = [broker.exchange, *broker.queues.values()]
    if missing := [part.name for part in parts if part.standing == "missing"]:
        yield Finding("rabbitmq.topology", "fail", f"missing: {', '.join(missing)}", _DECLARE)
    for part in parts:
        if part.standing == "different":
            remedy = f"Delete {part.name}, once nothing else needs it. The workers then declare it anew."
            yield Finding("rabbitmq.topology", "fail", part.detail, remedy)
    if all(part.standing == "ok" for part in parts):
        yield Finding("rabbitmq.topology", "ok", f"the exchange and {len(broker.queues)} queues are as declared")
