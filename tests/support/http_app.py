"""A small WSGI app with one route for each thing that a server must get right."""

import contextvars
import gc
import json
import os
import sys
import time
from pathlib import Path

import gevent

from app.domain.wsgi_keys import HOLD_KEY
from app.server.worker import HttpWorker

TEXT = ("Content-Type", "text/plain")
HELLO = [TEXT, ("Content-Length", "5")]
REUSED = [TEXT, ("Content-Length", "0"), ("X-Value", "")]
visitor = contextvars.ContextVar("visitor", default="nobody")
closed = []


class ImpatientWorker(HttpWorker):
    patience_s = 0.5


class Tracked:
    """A body that records being closed."""

    def __init__(self, name, parts):
        self.name, self.parts = name, parts

    def __iter__(self):
        return iter(self.parts)

    def close(self):
        closed.append(self.name)


def reply(start_response, value):
    body = json.dumps(value).encode()
    start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(body)))])
    return [body]


def echo(environ, start_response):
    body = environ["wsgi.input"].read().decode("latin-1")
    return reply(start_response, {k: v for k, v in environ.items() if isinstance(v, str)} | {"body": body})


def hello(environ, start_response):
    start_response("200 OK", HELLO)
    return [b"hello"]


def process(environ, start_response):
    workers = os.environ["SURGEGATE_WEB_WORKERS"]
    return reply(start_response, {"pid": os.getpid(), "workers": workers, "frozen": gc.get_freeze_count()})


def sleep(environ, start_response):
    mark("sleeping")
    gevent.sleep(float(environ["QUERY_STRING"]))
    return hello(environ, start_response)


def held(environ, start_response):
    environ[HOLD_KEY] = float(environ["QUERY_STRING"])
    return reply(start_response, "held")


def stream(environ, start_response):
    start_response("200 OK", [TEXT])
    return Tracked(environ["QUERY_STRING"], [b"one", b"", b"two"])


def endless(environ, start_response):
    start_response("200 OK", [TEXT])
    return Tracked(environ["QUERY_STRING"], iter(lambda: b"x" * 4096, None))


def large(environ, start_response):
    start_response("200 OK", [TEXT, ("Content-Length", str(8 << 20))])
    return [bytes(range(256)) * (1 << 15)]


def write(environ, start_response):
    start_response("200 OK", [["Content-Length", "6"]])(b"one")
    return [b"two"]


def length(environ, start_response):
    start_response("200 OK", [("content-length", environ["QUERY_STRING"])])
    return [b"hello"]


def status(environ, start_response):
    start_response(f"{environ['QUERY_STRING']} Empty", HELLO)
    return [b"hello"]


def reuse(environ, start_response):
    REUSED[-1] = ("X-Value", environ["QUERY_STRING"])
    start_response("200 OK", REUSED)
    return [b""]


def inject(environ, start_response):
    line, header = {
        "value": ("200 OK", ("X-A", "a\r\nX-Injected: 1")),
        "newline": ("200 OK", ("X-A", "a\n")),
        "nul": ("200 OK", ("X-A", "a\0")),
        "name": ("200 OK", ("X-Injected: 1\r\nX-A", "a")),
        "status": ("200 OK\r\nX-Injected: 1", TEXT),
    }[environ["QUERY_STRING"]]
    start_response(line, [header, ("Content-Length", "0")])
    return [b""]


def hop(environ, start_response):
    start_response("200 OK", [*HELLO, ("Transfer-Encoding", "chunked"), ("Keep-Alive", "timeout=1")])
    return [b"hello"]


def fail(environ, start_response):
    errors = {"": RuntimeError("a secret"), "timeout": gevent.Timeout(), "os": ConnectionResetError()}
    raise errors[environ["QUERY_STRING"]]


def fail_midway(environ, start_response):
    start_response("200 OK", [TEXT])
    yield b"one"
    raise RuntimeError("midway")


def recover(environ, start_response):
    start_response("200 OK", [])
    try:
        raise RuntimeError("changed its mind")
    except RuntimeError:
        start_response("503 Service Unavailable", HELLO, sys.exc_info())
    return [b"hello"]


def context(environ, start_response):
    previous = visitor.get()
    visitor.set("somebody")
    return reply(start_response, previous)


def closed_bodies(environ, start_response):
    return reply(start_response, closed)


ROUTES = {
    f"/{route.__name__}": route
    for route in (
        *(hello, process, sleep, held, stream, endless, large, write, length, status, reuse, inject, hop),
        *(fail, fail_midway, recover, context, closed_bodies),
    )
}


def app(environ, start_response):
    return ROUTES.get(environ["PATH_INFO"], echo)(environ, start_response)


def mark(event):
    if folder := os.environ.get("HTTP_APP_FOLDER"):
        Path(folder, f"{event}.{os.getpid()}").touch()


def close():
    gevent.sleep(0.01)
    mark("closed")


def load():
    """Take as long to load as the file `hold` exists, and leave a mark once the event loop runs."""
    hold = Path(os.environ.get("HTTP_APP_FOLDER", os.devnull), "hold")
    while hold.exists():
        time.sleep(0.01)
    gevent.spawn(mark, "loaded")


app.close = close
load()
