"""Deliver events to the shop."""

from contextlib import ExitStack

from app.bootstrap import Backend


def start(backend: Backend, exits: ExitStack) -> None:
    pass
