"""JSON lines from gunicorn's master, and from a worker until the app has taken over its log.

They have the fields of `app.telemetry.logs`. The master cannot import that: a reload would keep its old copy.
"""

import json
import logging
import os
import sys
from datetime import UTC, datetime


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "role": "web",
            "pid": record.process,
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, separators=(",", ":"))


def format_as_configured(log: logging.Logger) -> None:
    """Follow SURGEGATE_LOG_FORMAT on standard error. A log file or syslog keeps gunicorn's own format."""
    wanted = os.environ.get("SURGEGATE_LOG_FORMAT") or "auto"
    if wanted == "json" or (wanted == "auto" and not sys.stderr.isatty()):
        for handler in log.handlers:
            if getattr(handler, "stream", None) is sys.stderr:
                handler.setFormatter(_JsonFormatter())
