"""Pass marks on the command line: the options that change them, and the table that shows a verdict."""

from collections.abc import Callable
from typing import TypeVar

import click

from app.cli.output import table
from app.diagnostics.marks import Verdict

_Command = TypeVar("_Command", bound=Callable[..., None])

_OPTIONS = {
    "--min-qps": "The least mean rate that passes, a second.",
    "--max-p95-ms": "The highest p95 that passes.",
    "--max-error-pct": "The highest error rate that passes, in percent.",
}
_ROWS = {
    "qps": ("mean rate", "≥", "/s"),
    "p95_ms": ("p95", "≤", " ms"),
    "error_pct": ("errors", "≤", "%"),
}


def marks_options(command: _Command) -> _Command:
    """Add an option for each mark. The command gets them as the keywords that `Marks.override` takes."""
    for name, text in reversed(_OPTIONS.items()):
        option = click.option(name, type=click.FloatRange(min=0), metavar="N", help=text)
        command = option(command)
    return command


def verdict_table(verdict: Verdict, errors_label: str = "errors") -> str:
    """Lay out each figure beside its mark."""
    rows = []
    for check in verdict.checks:
        label, relation, unit = _ROWS[check.name]
        rows.append(
            (
                errors_label if check.name == "error_pct" else label,
                _number(check.measured) + unit,
                f"{relation} {_number(check.mark)}{unit}",
                "pass" if check.passed else "FAIL",
            )
        )
    return table(("", "measured", "mark", ""), rows, "<>>")


def _number(figure: float) -> str:
    return f"{figure:,.{4 if figure < 1 else 2}f}".rstrip("0").rstrip(".")
