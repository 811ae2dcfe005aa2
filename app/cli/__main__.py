"""`python -m app.cli`, the same as `surgegate`."""

from app.cli.main import cli

cli.main(prog_name="surgegate")
