"""Loopback ports for private servers."""

import random
import socket
from collections.abc import Container

from app.local.errors import StackError

HOST = "127.0.0.1"

# Below the ephemeral range, so that no client socket takes the port of a server that is down for a moment.
_CANDIDATES = range(10_000, 32_768)


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # connections in TIME_WAIT do not count
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port(reserved: Container[int] = ()) -> int:
    """A port that nothing listens on. The choice is random, so stacks that start together rarely meet."""
    for port in random.SystemRandom().sample(_CANDIDATES, 500):
        if port not in reserved and is_free(port):
            return port
    raise StackError(f"No free port on {HOST} between {_CANDIDATES[0]} and {_CANDIDATES[-1]}.")
