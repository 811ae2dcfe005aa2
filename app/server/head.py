"""Check and encode a response's status and headers, remembering the recent ones."""

import re
from typing import Any

from gunicorn.http.message import TOKEN_RE
from gunicorn.http.wsgi import HEADER_VALUE_RE
from gunicorn.util import is_hoppish

Header = tuple[str, str]
# The encoded lines, the Content-Length if there is one, and whether the status allows a body.
Head = tuple[bytes, int | None, bool]

_STATUS = re.compile(r"[2-9][0-9]{2}(?: [ \t\x21-\x7e\x80-\xff]*)?")
_MAX_ENTRIES = 1024
_MAX_ENTRY_BYTES = 2048


def _remember(cache: dict[Any, Any], key: object, value: object, size: int) -> None:
    if size <= _MAX_ENTRY_BYTES:
        if len(cache) >= _MAX_ENTRIES:
            cache.clear()
        cache[key] = value


class _StatusLines(dict[str, bytes]):
    def __missing__(self, status: str) -> bytes:
        if not _STATUS.fullmatch(status):
            raise ValueError(f"invalid response status {status!r}")
        line = f"HTTP/1.1 {status[:3]} {status[4:]}\r\n".encode("latin-1")
        _remember(self, status, line, len(line))
        return line


class _HeaderLines(dict[Header, bytes]):
    """Hop-by-hop headers are the server's to write, so theirs is the empty line."""

    def __missing__(self, header: Header) -> bytes:
        name, value = header
        if not TOKEN_RE.fullmatch(name) or not HEADER_VALUE_RE.fullmatch(value):
            raise ValueError(f"invalid response header {name!r}")  # the value may be a secret
        value = value.strip(" \t")
        if name.lower() == "content-length":
            if not value.isdecimal():
                raise ValueError(f"invalid Content-Length {value!r}")
            name = "Content-Length"
        line = b"" if is_hoppish(name) else f"{name}: {value}\r\n".encode("latin-1")
        _remember(self, header, line, len(name) + len(value))
        return line


class Heads(dict[tuple[Any, ...], Head]):
    """`heads[status, *headers]` is the encoded head, or a ValueError if it could split the response.

    The key is the content, so an app is free to reuse or change its header list.
    """

    def __init__(self) -> None:
        self._status_line = _StatusLines().__getitem__
        self._header_line = _HeaderLines().__getitem__

    def __missing__(self, key: tuple[Any, ...]) -> Head:
        code = key[0][:3]
        lines = self._status_line(key[0]) + b"".join(map(self._header_line, key[1:]))
        before, declared, rest = lines.partition(b"\nContent-Length: ")
        length = None
        if declared:
            if declared in rest:
                raise ValueError("the response has two Content-Length headers")
            digits, _, after = rest.partition(b"\r\n")
            if code == "204":
                lines = before + b"\n" + after
            else:
                length = int(digits)
        head = (lines, length, code not in ("204", "304"))
        _remember(self, key, head, len(lines))
        return head
