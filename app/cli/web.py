"""`surgegate web`."""

import os
import sys

import click

from app.cli.context import Failure


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("gunicorn_options", nargs=-1, type=click.UNPROCESSED)
def web(gunicorn_options: tuple[str, ...]) -> None:
    """Run the web server until SIGTERM; SIGHUP reloads it.

    It listens on SURGEGATE_BIND. Further options go to gunicorn, and any path must be absolute.
    """
    from app.config import BadSetting, load_settings

    os.chdir("/")  # gunicorn imports from its folder first, where a shop may have an `app` of its own
    try:
        load_settings()  # one line from here, rather than a traceback from each worker
    except BadSetting as error:
        raise Failure(str(error)) from None
    gunicorn = [sys.executable, "-P", "-m", "gunicorn", "-c", "python:app.server.settings"]
    os.execv(sys.executable, [*gunicorn, *gunicorn_options, "app.wsgi:app"])
