"""Put spans around the calls that an order passes through. Imported only when a collector is configured.

The methods are wrapped from here, so that without a collector they cost nothing more, and stay plain to read.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from opentelemetry.trace import SpanKind

from app.bootstrap import Backend
from app.domain.errors import Invalid
from app.domain.orders import Entry, entry_time_ms
from app.stores.rabbitmq.inbox import Inbox
from app.stores.rabbitmq.messages import decode
from app.stores.rabbitmq.publisher import Letter, Publisher
from app.telemetry.spans import Attributes, following, spans
from app.telemetry.traceparent import SAMPLED
from app.telemetry.traces import Traces

Method = Callable[..., Any]

_REDIS = {"db.system.name": "redis"}
_MYSQL = {"db.system.name": "mysql"}
_RABBITMQ = {"messaging.system": "rabbitmq"}
_BATCH_SIZE = "messaging.batch.message_count"


def instrument(backend: Backend, traces: Traces) -> None:
    wrappers = _Wrappers(traces)
    for owner, name, wrapper in (
        (backend.till, "reserve", wrappers.call("redis reserve", SpanKind.CLIENT, _REDIS)),
        (backend.till, "pay", wrappers.call("redis pay", SpanKind.CLIENT, _REDIS)),
        (backend.till, "order", wrappers.call("redis find", SpanKind.CLIENT, _REDIS)),
        (backend.shelves, "look_all", wrappers.call("redis look", SpanKind.CLIENT, _REDIS)),
        (backend.shelves, "settle", wrappers.call("redis settle", SpanKind.CLIENT, _REDIS)),
        (backend.shelves, "tell", wrappers.call("redis settle", SpanKind.CLIENT, _REDIS)),
        (backend.pool, "call", wrappers.call("pool", SpanKind.INTERNAL, {})),
        (backend.database, "session", wrappers.session),
        (backend.fulfilment, "store", wrappers.store),
        (backend.outbox, "claim", wrappers.claim),
        (Publisher, "publish", wrappers.publish),
        (Inbox, "take", wrappers.take),
    ):
        method = getattr(owner, name)
        setattr(owner, name, functools.wraps(method)(wrapper(method)))


class _Wrappers:
    def __init__(self, traces: Traces) -> None:
        self._spans = functools.partial(spans, traces)

    def call(self, name: str, kind: SpanKind, attributes: Attributes) -> Callable[[Method], Method]:
        def wrapper(method: Method) -> Method:
            def call(*args: Any, **kwargs: Any) -> Any:
                if not (traced := following.get()):
                    return method(*args, **kwargs)
                with self._spans(name, kind, attributes, traced):
                    return method(*args, **kwargs)

            return call

        return wrapper

    def session(self, method: Method) -> Method:
        @contextlib.contextmanager
        def traced(*args: Any, **kwargs: Any) -> Iterator[Any]:
            with self._spans("mysql", SpanKind.CLIENT, _MYSQL, following.get()), method(*args, **kwargs) as session:
                yield session

        return lambda *args, **kwargs: (traced if following.get() else method)(*args, **kwargs)

    def store(self, method: Method) -> Method:
        def store(entries: Sequence[Entry]) -> Any:
            with self._spans("store", SpanKind.INTERNAL, {_BATCH_SIZE: len(entries)}, _sampled(entries)):
                return method(entries)

        return store

    def claim(self, method: Method) -> Method:
        def claim(*args: Any, **kwargs: Any) -> Any:
            claimed = method(*args, **kwargs)
            for entry in claimed[0]:
                if entry.trace.endswith(SAMPLED):
                    attributes = {"surgegate.sale_id": entry.sale_id, "surgegate.order_id": entry.order_id}
                    self._mark("outbox", SpanKind.INTERNAL, attributes, [entry.trace], entry_time_ms(entry.id) * 10**6)
            return claimed

        return claim

    def publish(self, method: Method) -> Method:
        def publish(publisher: Publisher, letters: Sequence[Letter]) -> Any:
            traced = {each: letter.lane for letter in letters for each in _sampled_in(letter.body)}
            attributes = _RABBITMQ | {"messaging.destination.name": ",".join(sorted(set(traced.values())))}
            with self._spans("rabbitmq send", SpanKind.PRODUCER, attributes, traced):
                return method(publisher, letters)

        return publish

    def take(self, method: Method) -> Method:
        def take(inbox: Inbox) -> Any:
            if (delivery := method(inbox)) and (traced := _sampled_in(delivery.body)):
                attributes = {**_RABBITMQ, "surgegate.priority": delivery.priority}
                self._mark("rabbitmq receive", SpanKind.CONSUMER, attributes, traced)
            return delivery

        return take

    def _mark(self, *args: Any) -> None:
        """Spans that end now."""
        with self._spans(*args):
            pass


def _sampled(entries: Iterable[Entry]) -> list[str]:
    return [entry.trace for entry in entries if entry.trace and entry.trace.endswith(SAMPLED)]


def _sampled_in(body: bytes) -> list[str]:
    if SAMPLED.encode() in body:  # most messages need no decoding
        with contextlib.suppress(Invalid):
            return _sampled(decode(body).entries)
    return []
