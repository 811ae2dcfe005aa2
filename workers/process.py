"""Start the roles, wait for a signal, and stop in order: work first, then the broker, then the stores."""

import contextlib
import gc
import importlib
import logging
import signal

import gevent

from app.bootstrap import Backend
from app.config import BadSetting, load_settings
from app.domain.roles import ROLES
from app.observing import observe

log = logging.getLogger(__name__)


def run(roles: list[str]) -> str | None:
    """Returns what kept it from starting, if anything. Each role is a module with `start(backend, exits)`."""
    if not roles or not set(roles) <= set(ROLES):
        return f"Name one or more roles: {', '.join(ROLES)}."
    try:
        backend = Backend(load_settings(), role="+".join(roles))
        traces = observe(backend)
    except BadSetting as error:
        return f"Error: {error}"
    for number in (signal.SIGTERM, signal.SIGINT):
        gevent.signal_handler(number, backend.stopping.set)
    with contextlib.ExitStack() as exits:
        if traces:
            exits.callback(traces.close)
        backend.start()
        for role in dict.fromkeys(roles):
            importlib.import_module(f"workers.{role}").start(backend, exits)
        exits.callback(backend.close)
        gc.freeze()
        gc.set_threshold(50_000, 10, 10)  # a batch makes many objects and no cycles
        log.info("running: %s", ", ".join(roles))
        backend.stopping.wait()
    return None
