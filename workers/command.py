"""The `surgegate worker` command, added to the CLI through the `flask.commands` entry point."""

import os
import sys

import click

from app.domain.roles import ROLES


@click.command()
@click.argument("roles", nargs=-1, required=True, type=click.Choice(ROLES))
def worker(roles: tuple[str, ...]) -> None:
    """Run background roles in one process, until SIGTERM."""
    # gevent must patch the standard library before anything imports it, which takes a new interpreter.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "workers", *roles])
