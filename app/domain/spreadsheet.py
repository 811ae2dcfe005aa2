"""Write CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_FORMULA = r"[\s\x00-\x1f=+\-@'#\uff1d\uff0b\uff0d\uff20]"
# The repeated group is atomic: before Python 3.11.5, a plain one keeps what its failed turn read.
_NUMBER_OR_DATE = (
    rf"(?=\D*\d)(?>[\d\s.,:/+\-%()$€£¥]++|{_MONTH}|(?<=[\d\s.])(?:[ap]m?(?!\w)|[tz]|e(?=[+-]?\d{{1,4}}$)))++$"
)
_is_misread = re.compile(rf"{_FORMULA}|{_NUMBER_OR_DATE}|(?:true|false)\s*$", re.IGNORECASE).match


def as_text(value: str) -> str:
    """Put an apostrophe before what would become a formula, number, date or truth value, or has one already."""
    return f"'{value}" if _is_misread(value) else value


def csv_lines(rows: Iterable[Sequence[object]]) -> bytes:
    """Text is always quoted, so that it stays whole in a program that also splits at semicolons or tabs."""
    lines = io.StringIO()
    csv.writer(lines, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return lines.getvalue().encode()
