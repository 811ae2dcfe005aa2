"""Turn an error into its answer, and log those that are the service's own fault."""

import logging

from app.api.answer import Answer
from app.api.problems import failure, problem
from app.domain.errors import SurgegateError
from app.telemetry.meters import is_fault

log = logging.getLogger(__name__)


def answer_to(error: BaseException, candid: bool = False) -> Answer:
    if isinstance(error, SurgegateError):
        answer = failure(error, candid)
    else:
        answer = problem(500, "internal_error", "The service failed. Retry with the same key.")
    if is_fault(answer.status, answer.code):
        answer.fault = error
    return answer


def log_fault(route: str, error: BaseException, trace: str) -> None:
    """An outage is logged as a warning once, by the jobs that wait for it, so here it is only information."""
    if isinstance(error, SurgegateError):
        log.info("%s: %s", route, error, extra={"trace": trace})
    else:
        log.error("%s failed", route, exc_info=error, extra={"trace": trace})
