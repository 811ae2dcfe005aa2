"""Start a process's logs and traces."""

import os
from typing import TYPE_CHECKING

from app.bootstrap import Backend
from app.telemetry.logs import configure_logs
from app.telemetry.sampling import is_tracing_wanted

if TYPE_CHECKING:
    from app.telemetry.traces import Traces


def observe(backend: Backend) -> "Traces | None":
    """Call before the backend starts, and close the traces after it stops. Without a collector there are none."""
    role = backend.fleet.pulse.role
    handler = configure_logs(backend.settings, role, lambda: backend.shedder.is_lean)
    backend.fleet.reporters["logs"] = handler.report
    if not is_tracing_wanted(os.environ):
        return None

    from app.instrumentation import instrument
    from app.telemetry.spans import trace_in_hand
    from app.telemetry.traces import Traces

    def state() -> dict[str, str]:
        return {"surgegate.circuit_state": backend.levels.circuit_state(), "surgegate.breaker": backend.pool.position}

    traces = Traces(backend.settings, role, state)
    instrument(backend, traces)
    handler.trace = trace_in_hand
    backend.fleet.reporters["traces"] = traces.report
    return traces
