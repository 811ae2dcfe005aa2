"""A crowd of loopback connections that knows each request's fate, which wrk cannot tell: how long each kind of
answer took, and which requests got none."""

import itertools
import resource
import secrets
import select
import socket
import statistics
import time
from collections import defaultdict, deque
from urllib.parse import urlsplit

from tests.load.rig import raw_request

_LAST_ANSWERS_S = 3
_CONNECT_S = 3
ACCEPTED = (201, 202)


def orders(url, tokens):
    """An endless run of raw order requests, each from the next buyer and with a new key."""
    headers = {"Authorization": "Bearer %b", "Idempotency-Key": f"{secrets.token_hex(4)}-%d"}
    template = raw_request("POST", urlsplit(url).path, headers, '{"quantity":1}').encode()
    return (template % pair for pair in zip(itertools.cycle(tokens.read_bytes().split()), itertools.count()))


class Outcome:
    def __init__(self, seconds):
        self.seconds = seconds
        self.waits_s = defaultdict(list)  # by status
        self.sent = self.unanswered = 0

    def count(self, *statuses):
        return sum(len(self.waits_s[status]) for status in statuses or self.waits_s)

    def p95_ms(self, *statuses):
        waits = [wait for status in statuses for wait in self.waits_s[status]]
        return statistics.quantiles(waits, n=20)[-1] * 1000 if len(waits) > 1 else float("nan")

    @property
    def max_ms(self):
        return max((max(waits) for waits in self.waits_s.values() if waits), default=0) * 1000


def run(url, requests, connections, seconds, rate_per_s=None):
    """Each connection sends again as soon as it is answered. With `rate_per_s`, requests go by the clock instead,
    on whichever connection is free."""
    address = urlsplit(url)
    assert address.hostname == "127.0.0.1", "load goes to loopback only"
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with select.epoll() as poller:
        crowd = _Crowd(poller, (address.hostname, address.port))
        try:
            while len(crowd.sockets) < connections and not crowd.is_turned_away:
                crowd.connect()
            return crowd.send(requests, seconds, rate_per_s)
        finally:
            for connection in crowd.sockets.values():
                connection.close()


class _Crowd:
    def __init__(self, poller, address):
        self.sockets, self._poller, self._address = {}, poller, address
        self._free, self._sent_at = deque(), {}
        self.is_turned_away = False  # the server's queue of connections is full, so no more are tried

    def connect(self):
        try:
            connection = socket.create_connection(self._address, _CONNECT_S)
        except TimeoutError:
            self.is_turned_away = True
            return
        connection.settimeout(None)
        self.sockets[connection.fileno()] = connection
        self._poller.register(connection, select.EPOLLIN)
        self._free.append(connection.fileno())

    def send(self, requests, seconds, rate_per_s):
        outcome, started, free = Outcome(seconds), time.monotonic(), self._free
        while (elapsed_s := time.monotonic() - started) < seconds:
            due = min(len(free), int(elapsed_s * rate_per_s) - outcome.sent, 500) if rate_per_s else len(free)
            for _ in range(due):
                number = free.pop()
                self._sent_at[number] = time.monotonic()
                self.sockets[number].send(next(requests))
                outcome.sent += 1
            self._read(outcome)
        while self._sent_at and time.monotonic() - started < seconds + _LAST_ANSWERS_S:
            self._read(outcome)
        outcome.unanswered += len(self._sent_at)
        return outcome

    def _read(self, outcome):
        for number, _ in self._poller.poll(0.001):
            try:
                data = self.sockets[number].recv(4096)
            except ConnectionError:
                data = b""
            if data.startswith(b"HTTP/"):  # else the rest of an answer, or the end of the connection
                outcome.waits_s[int(data[9:12])].append(time.monotonic() - self._sent_at.pop(number))
                self._free.append(number)
            if not data or b"Connection: close" in data:
                self._replace(number, outcome)

    def _replace(self, number, outcome):
        if self._sent_at.pop(number, None):
            outcome.unanswered += 1
        else:
            self._free.remove(number)
        self.sockets.pop(number).close()
        if not self.is_turned_away:
            self.connect()
