"""What the commands that read a user's file share: the argument, the progress bar and exit code 2."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from app.cli.output import harmless, progress
from app.diagnostics.source import Source, UnreadableError, open_source

file_argument = click.argument("file", type=click.Path(path_type=Path))


class FileError(click.ClickException):
    """A file cannot be read or written."""

    exit_code = 2

    def __init__(self, file: Path, cause: object) -> None:
        super().__init__(harmless(f"{file}: {cause}"))


@contextmanager
def reading(file: Path) -> Iterator[Source]:
    """Open a file behind a progress bar, and turn any failure to read it into a `FileError`."""
    try:
        with progress(file.stat().st_size, "Reading") as advance, open_source(file, advance) as source:
            yield source
    except UnreadableError as error:
        raise FileError(file, error) from error
    except OSError as error:
        raise FileError(file, error.strerror or error) from error
