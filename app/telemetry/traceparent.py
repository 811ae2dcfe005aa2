"""Read a caller's trace header without OpenTelemetry, which most requests never touch."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import NamedTuple

_W3C = re.compile(r"(?!ff)([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?").fullmatch
# Jaeger's clients drop leading zeros, and some percent-encode the colons.
_JAEGER = re.compile(r"([0-9a-f]{1,32}):([0-9a-f]{1,16}):[0-9a-f]{1,16}:([0-9a-f]{1,2})").fullmatch

SAMPLED = "-01"  # how a sampled traceparent ends

current_trace: ContextVar[str] = ContextVar("current_trace", default="")  # a traceparent, for log lines


class Parent(NamedTuple):
    trace_id: int
    span_id: int
    is_sampled: bool

    def header(self, is_sampled: bool) -> str:
        return f"00-{self.trace_id:032x}-{self.span_id:016x}-{is_sampled:02x}"


def read_traceparent(header: str) -> Parent | None:
    match = _W3C(header)
    return _parent(*match.group(2, 3, 4)) if match and not (match[1] == "00" and match[5]) else None


def parent_of(environ: Mapping[str, str]) -> Parent | None:
    """The span that a request comes from. `traceparent` wins, and a malformed header counts as none."""
    if parent := read_traceparent(environ.get("HTTP_TRACEPARENT", "")):
        return parent
    match = _JAEGER(environ.get("HTTP_UBER_TRACE_ID", "").lower().replace("%3a", ":"))
    return _parent(*match.groups()) if match else None


def _parent(trace_id: str, span_id: str, flags: str) -> Parent | None:
    parent = Parent(int(trace_id, 16), int(span_id, 16), bool(int(flags, 16) & 1))
    return parent if parent.trace_id and parent.span_id else None
