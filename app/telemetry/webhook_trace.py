"""Carry an event's trace on to the shop, in both the W3C and the Jaeger header."""

import contextlib
from collections.abc import Iterator
from random import randrange

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.propagators.jaeger import JaegerPropagator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_w3c = TraceContextTextMapPropagator()
_both = CompositePropagator([_w3c, JaegerPropagator()])
_tracer = trace.get_tracer(__name__)


@contextlib.contextmanager
def webhook_span(traceparent: str) -> Iterator[trace.Span]:
    """A child of the event's trace. An event that has none gets fresh ids, which are not sampled."""
    parent = _w3c.extract({"traceparent": traceparent})
    if trace.get_current_span(parent).get_span_context().is_valid:
        with _tracer.start_as_current_span("webhook", parent, trace.SpanKind.CLIENT) as span:
            yield span
    else:
        yield trace.NonRecordingSpan(trace.SpanContext(randrange(1, 2**128), randrange(1, 2**64), False))


def trace_headers(span: trace.Span) -> dict[str, str]:
    headers: dict[str, str] = {}
    _both.inject(headers, trace.set_span_in_context(span, Context()))
    return headers
