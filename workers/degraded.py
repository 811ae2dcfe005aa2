"""Drain what the relay diverts under a large backlog: the same loop, with larger batches and no audits."""

from contextlib import ExitStack

from app.bootstrap import Backend
from workers.broker import inbox_for, publisher_for
from workers.loop import ConsumeLoop


def start(backend: Backend, exits: ExitStack) -> None:
    inbox = inbox_for(backend, exits, ("degraded",), prefetch=64)
    loop = ConsumeLoop(backend, inbox, publisher_for(backend, exits), batch=2000, audits=False)
    backend.fleet.reporters["degraded"] = loop.report
    backend.fleet.stall_checks.append(loop.is_stalled)
    backend.every(0, loop.run_once)
