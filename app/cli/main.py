"""The root command. Every command module is imported for `--help`, so each keeps its imports light."""

import click
from flask import Flask
from flask.cli import FlaskGroup

from app.cli.baseline import baseline
from app.cli.diagnose import diagnose
from app.cli.local import local

COMMANDS: list[click.Command] = [baseline, diagnose, local]


def _load_app() -> Flask:
    return Flask("surgegate")


cli = FlaskGroup(
    name="surgegate",
    help="Surgegate: a flash-sale order service.",
    commands=COMMANDS,
    create_app=_load_app,
    add_default_commands=False,
    add_version_option=False,
    load_dotenv=False,
)
