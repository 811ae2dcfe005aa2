"""Drain the archive queue into its MySQL table, compensating each entry on the way."""

from contextlib import ExitStack

from app.bootstrap import Backend
from workers.broker import inbox_for

_IDLE_WAIT_S = 0.5


def start(backend: Backend, exits: ExitStack) -> None:
    inbox = inbox_for(backend, exits, ("archive",), prefetch=8)

    def archive_one() -> bool:
        if inbox.wait(_IDLE_WAIT_S) and (delivery := inbox.take()):
            try:
                backend.compensation.archive(delivery.body, delivery.reason)
            except BaseException:
                inbox.put_back([delivery])
                raise
            inbox.acknowledge([delivery])
        return True

    backend.every(0, archive_one)
