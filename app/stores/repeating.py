"""Run a job again and again, through any outage, until told to stop."""

import logging
from collections.abc import Callable

from gevent.event import Event

from app.domain.errors import Unavailable

log = logging.getLogger(__name__)

_RETRY_S = 0.25
_FAULT_PAUSE_S = 1.0


def repeat(job: Callable[[], object], every_s: float, stop: Event) -> None:
    """A job that returns True has more to do, and runs again at once. An outage is logged once."""
    name, failing = getattr(job, "__qualname__", "job"), False
    while not stop.is_set():
        try:
            pause_s = 0 if job() is True else every_s
            if failing:
                log.info("%s has recovered", name)
            failing = False
        except Unavailable as error:
            if not failing:
                log.warning("%s is waiting: %s", name, error)
            pause_s, failing = _RETRY_S, True
        except Exception:
            log.exception("%s failed", name)
            pause_s = _FAULT_PAUSE_S
        stop.wait(pause_s)
